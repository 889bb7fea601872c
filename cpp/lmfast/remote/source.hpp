// Rows that are not all at hand: chunks from a disk, or the partitions of a cluster.
//
// Solvers do not know. They hold views that stand for the rows, and a pass that is given such a
// view begins with `return source->run<pass>(its arguments)`. The source has the same function
// called on each chunk, and the results merged.
#pragma once

#include "lmfast/remote/message.hpp"

namespace lmfast {

// A source calls answer() on each chunk, and combines the results with merge_answers().
Message answer(MessageView request, const Chunk& chunk);
Message merge_answers(MessageView request, MessageView first, MessageView second);

template <auto Pass, auto Merge>
struct Request {
  using Result = Callable<Pass>::Result;

  static Message answer(Reader& in) { return to_message(Callable<Pass>::invoke(in)); }

  static Message merge(MessageView first, MessageView second) {
    auto total = from_message<Result>(first);
    if constexpr (std::is_null_pointer_v<decltype(Merge)>) {
      total += from_message<Result>(second);
    } else {
      Merge(total, from_message<Result>(second));
    }
    return to_message(total);
  }

  static Message of(const auto&... arguments) {
    Writer out;
    out.write(kNumber);
    Callable<Pass>::write(out, arguments...);
    return std::move(out.message);
  }

  // NOLINTNEXTLINE(bugprone-throwing-static-initialization): only if there is no memory at all
  static inline const double kNumber = enroll(typeid(Request), {nullptr, answer, merge});
};

template <class T>
void keep_larger(T& total, const T& next) {
  total = total.cwiseMax(next);
}

template <class T>
void keep_first(T& /*total*/, const T& /*next*/) {}

class Source : Uncopyable {
 public:
  virtual ~Source() = default;

  // Runs Pass(arguments...) over all the rows. Results merge by Merge(total, next), or else by +=.
  template <auto Pass, auto Merge = nullptr>
  auto run(const auto&... arguments) {
    const Message request = Request<Pass, Merge>::of(arguments...);
    const auto known = std::ranges::find(known_, request, &Known::first);
    return from_message<typename Callable<Pass>::Result>(
        known != known_.end() ? known->second : ask(request, false));
  }

  // Runs the pass on just one large chunk.
  template <auto Pass>
  auto run_on_one(const auto&... arguments) {
    using Result = Callable<Pass>::Result;
    return from_message<Result>(ask(Request<Pass, keep_first<Result>>::of(arguments...), true));
  }

  // Caches the result of a pass, so that run() with these arguments need not read the rows.
  template <auto Pass>
  void remember(const Callable<Pass>::Result& result, const auto&... arguments) {
    known_.emplace_back(Request<Pass, nullptr>::of(arguments...), to_message(result));
  }

 protected:
  // Returns the merged answers of all the chunks that have rows.
  virtual Message ask(const Message& request, bool one_chunk) = 0;

 private:
  using Known = std::pair<Message, Message>;
  std::vector<Known> known_;
};

// Numbers for each row that are worked out from the data, such as new weights. For a source, only
// the call that makes them is held, and each pass repeats it chunk by chunk.
class RowValues {
 public:
  RowValues() = default;
  explicit RowValues(Matrix values);

  // Make(arguments...) must return a rows × cols matrix. If rows < 0, a pass counts them.
  template <auto Make>
  static RowValues of(Source* source, Index rows, Index cols, const auto&... arguments) {
    if (source == nullptr) return RowValues(Make(arguments...));
    Writer recipe;
    recipe.call<Make>(arguments...);
    return {{source, Role::derived, std::move(recipe.message)}, rows, cols};
  }

  [[nodiscard]] const ArrayView& view() const { return view_; }

 private:
  RowValues(Remote remote, Index rows, Index cols);

  std::shared_ptr<const void> held_;
  ArrayView view_;
};

// Views RowValues as a matrix. They must be in memory, as they always are within a chunk.
inline Eigen::Map<const Matrix> matrix_of(const ArrayView& values) {
  return {reinterpret_cast<const double*>(values.data), values.rows, values.cols};
}

// Throws InvalidInput for the first NaN or infinity. It is slow: passes notice such values in
// their results, and only then call this to name the place.
void require_finite(const ArrayView& values, std::string_view name);

}  // namespace lmfast
