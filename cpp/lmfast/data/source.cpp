#include "lmfast/data/source.hpp"

namespace lmfast {
namespace {

Index count_rows(const ArrayView& values) { return values.rows; }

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

}  // namespace lmfast
