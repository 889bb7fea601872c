// Summaries that travel between processes, and a source whose chunks Python runs the passes on.
#pragma once

#include "lmfast/data/checksums.hpp"
#include "lmfast/fit/streaming_qr.hpp"
#include "lmfast/generative/class_summary.hpp"
#include "lmfast/pass/first_pass.hpp"
#include "regression.hpp"

namespace lmfast::bindings {

using Arrays = std::array<py::handle, std::tuple_size_v<Chunk>>;

inline Chunk to_chunk(const Arrays& arrays) {
  Chunk chunk;
  std::ranges::transform(arrays, chunk.begin(), view);
  return chunk;
}

// Runs work(), and gives the message that it returns.
template <class Work>
py::array message_from(int threads, const Work& work) {
  const Message message = released(threads, work);
  return to_array(message.data(), count_of(message));
}

// A summary of format 2 ends before the members that were added since, which stay empty.
template <class Summary>
Summary from_stored(MessageView stored) {
  Summary summary{};
  Reader in(stored);
  Index required = std::numeric_limits<Index>::max();
  if constexpr (requires { Summary::kMembersInFormat2; }) required = Summary::kMembersInFormat2;
  const auto read = [&](auto& member) {
    if (required-- > 0 || !in.finished()) in.read(member);
  };
  std::apply([&](auto&... members) { (read(members), ...); }, Summary::members(summary));
  return summary;
}

template <class Summary>
py::array merged(const Doubles& first, const Doubles& second) {
  return message_from(1, [a = values_of(first), b = values_of(second)] {
    auto total = from_stored<Summary>(a);
    total += from_stored<Summary>(b);
    return to_message(total);
  });
}

class PythonSource final : public Source {
 public:
  explicit PythonSource(py::function ask) : ask_(std::move(ask)) {}

  // Returns a table to stand for each array, given the shape of one of its rows; None stays None.
  static py::list tables(py::function ask, const Doubles& first_pass,
                         const std::array<std::optional<Indices>, std::tuple_size_v<Chunk>>& shapes,
                         const std::array<Doubles, 2>& class_and_group_weights) {
    const auto source = std::make_shared<PythonSource>(std::move(ask));
    const auto found = from_message<FirstPass>(values_of(first_pass));
    py::list all;
    Chunk data;
    for (std::size_t role = 0; role < data.size(); ++role) {
      source->remotes_[role] = {source.get(), static_cast<Role>(role)};
      const std::optional<Indices>& shape = shapes[role];
      if (!shape) {
        all.append(py::none());
        continue;
      }
      auto held = std::make_unique<HeldTable>(
          HeldTable{.epsilons = found.epsilons, .source = source, .vector = shape->empty()});
      data[role] = held->values = {.rows = found.rows,
                                   .cols = shape->empty() ? 1 : shape->front(),
                                   .column_epsilons = role == 0 ? held->epsilons.data() : nullptr,
                                   .remote = &source->remotes_[role]};
      all.append(std::move(held));
    }
    found.preload(data, by_columns(class_and_group_weights[0]),
                  by_columns(class_and_group_weights[1]));
    return all;
  }

 private:
  Message ask(const Message& request, bool one_chunk) override {
    return with_gil([&] {
      const Execution own = execution();
      const Doubles answer = ask_(to_array(request.data(), count_of(request)), one_chunk);
      execution() = own;
      return Message(answer.data(), answer.data() + answer.size());
    });
  }

  py::function ask_;
  std::array<Remote, std::tuple_size_v<Chunk>> remotes_{};
};

inline void define_sources(py::module_& module) {
  module.def("remote_tables", PythonSource::tables);
  module.def("first_pass", [](const Arrays& arrays, bool intercept, bool with_targets,
                              bool with_gram, int threads) {
    return message_from(threads, [&, chunk = to_chunk(arrays)] {
      return to_message(FirstPass::of(chunk, intercept, with_targets, with_gram));
    });
  });
  module.def("merge_first_passes", merged<FirstPass>);
  module.def("checksums", [](const Arrays& arrays, int threads) {
    return to_rows(released(threads, [chunk = to_chunk(arrays)] { return checksums(chunk); }),
                   false);
  });
  module.def("answer", [](const Doubles& request, const Arrays& arrays, int threads) {
    return message_from(threads, [asked = values_of(request), chunk = to_chunk(arrays)] {
      return answer(asked, chunk);
    });
  });
  module.def(
      "merge_answers", [](const Doubles& request, const Doubles& first, const Doubles& second) {
        return message_from(1, [asked = values_of(request), a = values_of(first),
                                b = values_of(second)] { return merge_answers(asked, a, b); });
      });

  module.def("triangle", [](py::handle x, py::handle y, py::handle weights, bool intercept,
                            int threads) {
    return message_from(threads, [intercept, x = view(x), y = view(y), weights = view(weights)] {
      return to_message(StreamingQr::of(x, y, weights, intercept));
    });
  });
  module.def("merge_triangles", merged<StreamingQr>);
  module.def("select_columns", [](const Doubles& triangle, const Indices& columns, int threads) {
    return message_from(threads, [&, message = values_of(triangle)] {
      return to_message(from_stored<StreamingQr>(message).select(columns));
    });
  });
  module.def("fit_triangle", [](const Doubles& triangle, bool one, py::handle wanted, int threads) {
    return to_fields(
        released(threads,
                 [message = values_of(triangle), options = to_regression_options(wanted)] {
                   return from_stored<StreamingQr>(message).fit(options);
                 }),
        one);
  });

  module.def("class_summary", [](py::handle x, py::handle y, py::handle weights, Index classes,
                                 std::string_view model, bool all_rows, int threads) {
    constexpr std::array<std::string_view, 4> kByScatter{"bernoulli_nb", "gaussian_nb", "lda",
                                                         "qda"};
    return message_from(
        threads, [classes, all_rows, x = view(x), y = view(y), weights = view(weights),
                  scatter = parse<Scatter>(kByScatter, model)] {
          auto summary = ClassSummary::of(x, y, weights, classes, scatter, all_rows);
          summary.take_roots(x, y, weights);
          return to_message(summary);
        });
  });
  module.def("merge_class_summaries", merged<ClassSummary>);
}

}  // namespace lmfast::bindings
