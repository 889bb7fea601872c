#include "lmfast/data/missing.hpp"

#include "lmfast/base/reduce.hpp"

namespace lmfast {
namespace {

// It never stops early, so that the compiler can vectorise it where the stride is a constant.
template <class T>
bool any_nan(const std::byte* first, Index count, auto stride) {
  Index found = 0;
  for (Index i = 0; i < count; ++i) {
    T value;
    std::memcpy(&value, first + (i * stride), sizeof value);
    found |= Index{std::isnan(value)};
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
      const bool narrow = arrays[k].scalar == Scalar::float32;
      own[k] =
          (narrow ? any_nan<float>(arrays[k], rows) : any_nan<double>(arrays[k], rows)) ? 1 : 0;
    }
    return own;
  });
  Indices indices = first_indices(found.size());
  std::erase_if(indices, [&](Index k) { return found[k] == 0; });
  return indices;
}

}  // namespace lmfast
