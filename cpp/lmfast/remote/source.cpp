#include "lmfast/remote/source.hpp"

#include "lmfast/array/table.hpp"

namespace lmfast {
namespace {

Index count_rows(const ArrayView& values) { return values.rows; }

Index check_chunk(const ArrayView& values, std::string_view name) {
  require_finite(values, name);
  return values.rows;
}

}  // namespace

Message answer(MessageView request, const Chunk& chunk) {
  Reader in(request, chunk);
  return find_routine(in.take<double>()).answer(in);
}

Message merge_answers(MessageView request, MessageView first, MessageView second) {
  return find_routine(from_message<double>(request)).merge(first, second);
}

RowValues::RowValues(Matrix values) {
  const auto held = std::make_shared<const Matrix>(std::move(values));
  held_ = held;
  view_ = ArrayView::of(*held);
}

RowValues::RowValues(Remote remote, Index rows, Index cols) {
  const auto held = std::make_shared<const Remote>(std::move(remote));
  held_ = held;
  view_ = {.rows = rows, .cols = cols, .remote = held.get()};
  if (rows < 0) view_.rows = held->source->run<count_rows>(view_);
}

void require_finite(const ArrayView& values, std::string_view name) {
  if (Source* source = values.source()) {
    source->run<check_chunk>(values, name);
    return;
  }
  for (Index i = 0; i < values.rows; ++i) {
    const auto check = [&](Index j, double value) {
      if (!std::isfinite(value)) refuse_value(values, name, i, j, "every value must be finite");
    };
    if (values.table != nullptr) {
      values.table->for_each_stored(i, check);
    } else {
      for (Index j = 0; j < values.cols; ++j) check(j, values(i, j));
    }
  }
}

}  // namespace lmfast
