#include "lmfast/array/interactions.hpp"

#include "lmfast/base/reduce.hpp"

namespace lmfast {
namespace {

constexpr Index kExpansionBlock = 512;
using Counts = Eigen::Matrix<std::int64_t, kExpansionBlock, 1>;

Index code_at(const InteractionPart& factor, Index i) {
  std::int64_t code = 0;
  std::memcpy(&code, factor.values.address(i, 0), sizeof code);
  return code;
}

void count_entries(const Interaction& interaction, RowRange rows, Counts& counts) {
  counts.head(rows.count).setOnes();
  for (const InteractionPart& part : interaction.parts) {
    const std::int64_t* starts = part.contrasts.starts;
    for (Index i = 0; i < rows.count; ++i) {
      if (starts == nullptr) {
        counts[i] *= part.cols;
      } else {
        const Index code = code_at(part, rows.first + i);
        if (code < 0) throw InvalidRow("X has a missing level at row ", rows.first + i, "");
        counts[i] *= starts[code + 1] - starts[code];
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

// A lone factor, which is the usual case, just has its rows of contrasts copied. `ends` holds where
// the next entry of each row goes.
void write_factor(const Interaction& interaction, RowRange rows, std::int64_t* ends,
                  InteractionRows& out) {
  const InteractionPart& factor = interaction.parts[0];
  const auto [starts, columns, values] = factor.contrasts;
  const auto first = static_cast<std::int32_t>(interaction.first);
  for (Index i = 0; i < rows.count; ++i) {
    const Index code = code_at(factor, rows.first + i);
    for (Index k = starts[code]; k < starts[code + 1]; ++k) {
      out.columns[ends[i]] = first + columns[k];
      out.values[ends[i]++] = values[k];
    }
  }
}

void write_block(const Interaction& interaction, RowRange rows, std::int64_t* ends,
                 InteractionRows& out) {
  if (interaction.parts.size() == 1 && interaction.parts[0].contrasts.starts != nullptr)
    return write_factor(interaction, rows, ends, out);
  Counts counts;
  count_entries(interaction, rows, counts);
  for (Index i = 0; i < rows.count; ++i) {
    if (counts[i] == 0) continue;
    write_entries(interaction, rows.first + i, &out.columns[ends[i]], &out.values[ends[i]]);
    ends[i] += counts[i];
  }
}

}  // namespace

InteractionRows sparse_columns(Index rows, const std::vector<Interaction>& interactions) {
  InteractionRows out{Eigen::VectorX<std::int64_t>(rows + 1)};
  const Partition tasks(rows, kExpansionBlock, 60 * static_cast<double>(interactions.size()));
  const auto for_each_part_of_rows = [&](const auto& visit) {
    for_each_task(tasks, [&](RowRange task) { for_each_block(task, kExpansionBlock, visit); });
  };

  // ends[i] first counts the entries of row i. It then moves from their start to their end.
  out.starts[0] = 0;
  auto ends = out.starts.tail(rows);
  for_each_part_of_rows([&](RowRange block) {
    auto totals = ends.segment(block.first, block.count).setZero();
    Counts counts;
    for (const Interaction& interaction : interactions) {
      count_entries(interaction, block, counts);
      totals += counts.head(block.count);
    }
  });
  Index total = 0;
  for (std::int64_t& end : ends) total += std::exchange(end, total);
  require_workspace(1.5 * static_cast<double>(total));
  out.columns.resize(total);
  out.values.resize(total);
  for_each_part_of_rows([&](RowRange block) {
    for (const Interaction& interaction : interactions)
      write_block(interaction, block, &ends[block.first], out);
  });
  return out;
}

}  // namespace lmfast
