#include "lmfast/data/interactions.hpp"

#include <numeric>

#include "lmfast/base/reduce.hpp"

namespace lmfast {
namespace {

constexpr Index kExpansionBlock = 512;

Index code_at(const InteractionPart& factor, Index i) {
  std::int64_t code = 0;
  std::memcpy(&code, factor.values.address(i, 0), sizeof code);
  return code;
}

// Writes how many entries the interaction has in each of the rows.
void count_entries(const Interaction& interaction, RowRange rows, Index* counts) {
  std::fill_n(counts, rows.count, 1);
  for (const InteractionPart& part : interaction.parts) {
    const std::int64_t* starts = part.contrasts.starts;
    for (Index i = 0; i < rows.count; ++i) {
      if (starts == nullptr) {
        counts[i] *= part.cols;
      } else {
        const Index code = code_at(part, rows.first + i);
        counts[i] *= code < 0 ? 0 : starts[code + 1] - starts[code];
      }
    }
  }
}

// Starts from a single 1, and lets each part multiply the entries so far by each of its own. The
// last of those is written first, so that the entries so far are read before they are overwritten.
void write_entries(const Interaction& interaction, Index row, std::int32_t* columns,
                   double* values) {
  columns[0] = static_cast<std::int32_t>(interaction.first);
  values[0] = 1;
  Index written = 1;
  Index stride = 1;
  for (const InteractionPart& part : interaction.parts) {
    const SparseRows& contrasts = part.contrasts;
    const bool factor = contrasts.starts != nullptr;
    const Index start = factor ? contrasts.starts[code_at(part, row)] : 0;
    const Index count = factor ? contrasts.starts[code_at(part, row) + 1] - start : part.cols;
    for (Index k = count - 1; k >= 0; --k) {
      const Index shift = stride * (factor ? contrasts.columns[start + k] : k);
      const double value = factor ? contrasts.values[start + k] : part.values(row, k);
      for (Index e = 0; e < written; ++e) {
        columns[(k * written) + e] = columns[e] + static_cast<std::int32_t>(shift);
        values[(k * written) + e] = values[e] * value;
      }
    }
    written *= count;
    stride *= part.cols;
  }
}

}  // namespace

SparseStorage sparse_columns(Index rows, const std::vector<Interaction>& interactions) {
  SparseStorage storage{std::vector<std::int64_t>(rows + 1)};
  const Partition tasks(rows, kExpansionBlock, 60 * static_cast<double>(interactions.size()));
  // Calls visit(interaction, row, its number of entries), with the interactions of a row in order.
  const auto for_each_cell = [&](const auto& visit) {
    for_each_task(tasks, [&](RowRange task) {
      std::array<Index, kExpansionBlock> counts{};
      for_each_block(task, kExpansionBlock, [&](RowRange block) {
        for (const Interaction& interaction : interactions) {
          count_entries(interaction, block, counts.data());
          for (Index i = 0; i < block.count; ++i) visit(interaction, block.first + i, counts[i]);
        }
      });
    });
  };

  // ends[i] first counts the entries of row i. It then moves from their start to their end.
  std::int64_t* ends = storage.starts.data() + 1;
  for_each_cell([&](const Interaction&, Index row, Index count) { ends[row] += count; });
  const Index total = std::reduce(ends, ends + rows);
  std::exclusive_scan(ends, ends + rows, ends, std::int64_t{0});
  if (total > 1 << 20) require_workspace(1.5 * static_cast<double>(total));
  storage.columns.resize(total);
  storage.values.resize(total);
  for_each_cell([&](const Interaction& interaction, Index row, Index count) {
    if (count == 0) return;
    write_entries(interaction, row, &storage.columns[ends[row]], &storage.values[ends[row]]);
    ends[row] += count;
  });
  return storage;
}

}  // namespace lmfast
