#include "lmfast/array/missing.hpp"

#include "lmfast/base/reduce.hpp"

namespace lmfast {
namespace {

// It never stops early, so that the compiler can vectorise it where the stride is a constant.
template <class T>
bool any_nan(const std::byte* first, Index count, auto stride) {
  Index found = 0;
  for (Index i = 0; i < count; ++i) {
    T value;
    std::memcpy(static_cast<void*>(&value), first + (i * stride), sizeof value);
    found |= Index{(Eigen::numext::isnan)(value)};
  }
  return found != 0;
}

template <class T>
bool any_nan(ArrayView values, RowRange rows) {
  values.data = values.address(rows.first, 0);
  values.rows = rows.count;
  if (values.cols > 1 && values.col_stride == sizeof(T)) values = values.transposed();
  for (Index j = 0; j < values.cols; ++j) {
    const std::byte* first = values.address(0, j);
    if (values.row_stride == sizeof(T)
            ? any_nan<T>(first, values.rows, std::integral_constant<Index, sizeof(T)>())
            : any_nan<T>(first, values.rows, values.row_stride)) {
      return true;
    }
  }
  return false;
}

}  // namespace

Indices with_nan(const std::vector<ArrayView>& arrays) {
  if (arrays.empty()) return {};
  Index cols = 0;
  for (const ArrayView& values : arrays) cols += values.cols;
  const Partition tasks(arrays[0].rows, 64, 4 * static_cast<double>(cols));
  const Vector found = reduce(tasks, [&](RowRange rows) {
    Vector own(count_of(arrays));
    for (Index k = 0; k < own.size(); ++k) {
      own[k] = arrays[k].with_type([&]<class T>(T) { return any_nan<T>(arrays[k], rows) ? 1 : 0; });
    }
    return own;
  });
  return indices_where(found.size(), [&](Index k) { return found[k] != 0; });
}

}  // namespace lmfast
