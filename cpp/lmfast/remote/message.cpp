#include "lmfast/remote/message.hpp"

#include <map>

namespace lmfast {
namespace {

std::map<double, Routine>& routines() {
  static std::map<double, Routine> all;
  return all;
}

}  // namespace

double enroll(const std::type_info& name, Routine routine) {
  const auto number = static_cast<double>(std::hash<std::string_view>{}(name.name()) >> 11U);
  routines()[number] = routine;
  return number;
}

const Routine& find_routine(double number) {
  const auto found = routines().find(number);
  if (found != routines().end()) return found->second;
  throw InvalidInput("this request is from another build of lmfast; every worker needs the same");
}

void Reader::refuse() { throw InvalidInput("this summary is damaged"); }

MessageView Reader::next(Index count) {
  if (count > count_of(rest_)) refuse();
  return std::exchange(rest_, rest_.subspan(count)).first(count);
}

Index Reader::length() {
  const double count = next(1)[0];
  if (!(count >= 0 && count < 0x1p31)) refuse();
  return static_cast<Index>(count);
}

const void* Reader::evaluate() { return find_routine(next(1)[0]).evaluate(*this); }

void Reader::read(ArrayView& view) {
  view = {};
  if (next(1)[0] == 0) return;
  const Index first = length();
  const Index cols = length();
  const Index role = length();
  view = role < count_of(chunk_) ? chunk_[role]
                                 : ArrayView::of(*static_cast<const Matrix*>(evaluate()));
  if (first + cols > view.cols) throw InvalidInput("it has fewer columns than other chunks");
  if (cols == view.cols) return;
  if (cols > 1) {
    view = view.middle_columns(first, cols);
  } else {
    view = cols == 0 ? view.no_columns() : view.column(first);
  }
}

void Writer::write(const ArrayView& view) {
  write(view.remote != nullptr);
  if (view.remote == nullptr) {
    if (view.given()) throw std::logic_error("rows in memory cannot go with a source's");
    return;
  }
  write_all(std::tie(view.first_col, view.cols, view.remote->role));
  append({view.remote->recipe.data(), count_of(view.remote->recipe)});
}

void Writer::append(std::pair<const double*, Index> values) {
  message.insert(message.end(), values.first, values.first + values.second);
}

Source* ArrayView::source() const { return remote != nullptr ? remote->source : nullptr; }

}  // namespace lmfast
