#include "lmfast/fit/rolling.hpp"

#include <atomic>

#include "lmfast/fit/fit.hpp"
#include "lmfast/fit/lane_solver.hpp"
#include "lmfast/fit/streaming_qr.hpp"
#include "lmfast/problem/plan.hpp"
#include "lmfast/problem/regressors.hpp"

namespace lmfast {
namespace {

constexpr Index kMaxTileRows = 64;
// `by_lane` has a matrix for each lane, side by side. This makes a packet of each of their entries,
// row by row, for at least the first `rows`.
void interleave(const Matrix& by_lane, Index rows, LaneSolver::Packets& by_row) {
  const Index cols = by_lane.cols() / simd::kLanes;
  for (Index j = 0; j < cols; ++j) {
    for (Index i = 0; i < rows; i += simd::kLanes) {
      simd::Square square;
      simd::unroll<simd::kLanes>(
          [&](int k) { square.packet[k] = simd::load(&by_lane.coeffRef(i, (k * cols) + j)); });
      simd::transpose(square);
      simd::unroll<simd::kLanes>([&](int k) { by_row[((i + k) * cols) + j] = square.packet[k]; });
    }
  }
}

class Rolling {
 public:
  Rolling(const Problem& whole, const Vector& epsilons, Index window, Index least_rows,
          const ManyFits& out)
      : whole_(whole),
        weights_(whole.weights()),
        model_(whole, epsilons),
        window_(std::min(window, whole.x.rows)),
        least_rows_(std::max(least_rows, out.size)),
        tile_rows_(ceil_div(window_, ceil_div(window_, kMaxTileRows))),
        out_(out) {}

  void run() const {
    const Index rows = whole_.x.rows;
    // A summary for each tile of a window, and in each thread for each row of a tile.
    const Index summaries =
        ceil_div(window_, tile_rows_) + (execution().thread_count() * tile_rows_);
    if (window_ > kMaxRefittedWindow)
      require_workspace(static_cast<double>(summaries) *
                        square(static_cast<double>(out_.size + 1)));
    for (Index i = 0, live = 0; i < rows; ++i) {
      live += Index{counts(i)} - Index{i >= window_ && counts(i - window_)};
      out_.n_obs[i] = live;
    }
    // Whole blocks, with enough tiles to fill the lanes.
    const Index span = round_up(16 * simd::kLanes * tile_rows_, window_);
    for_each_task(Partition(rows, span, row_cost()), [&](RowRange task) {
      for_each_block(task, span, [&](RowRange blocks) {
        if (solves_in_lanes(whole_) && solve_in_lanes(blocks)) return;
        for_each_block(blocks, window_, [&](RowRange block) { solve_the_rest(block); });
      });
    });
  }

 private:
  struct Tile {
    RowRange rows;
    Index anchor;   // a row that all its windows have
    Matrix middle;  // the Gram matrix about that row
  };

  // Tests the weight as given, since a working weight can underflow beside the largest.
  [[nodiscard]] bool counts(Index row) const {
    return weights_.uniform() || weights_.values()(row) > 0;
  }

  [[nodiscard]] double row_cost() const {
    return 300 + std::pow(static_cast<double>(out_.size), 3);
  }

  [[nodiscard]] RowRange tile_of(RowRange block, Index tile) const {
    const Index first = block.first + (tile * tile_rows_);
    return {first, std::min(tile_rows_, block.end() - first)};
  }

  // For each tile of the block, the summary of its middle. add(summary, rows) takes in some rows.
  template <class Summary, class Add>
  [[nodiscard]] std::vector<Summary> middles(RowRange block, const Summary& nothing,
                                             const Add& add) const {
    std::vector<Summary> all(ceil_div(block.count, tile_rows_), nothing);
    Summary sum = nothing;
    for (Index tile = count_of(all) - 1, first = block.first; tile >= 0 && first > 0; --tile) {
      const Index start = tile_of(block, tile).end() - window_;
      for_each_block({start, first - start}, tile_rows_, [&](RowRange rows) { add(sum, rows); });
      first = start;
      all[tile] = sum;
      poll_for_cancellation();
    }
    sum = nothing;
    for (Index tile = 1; tile < count_of(all); ++tile) {
      add(sum, tile_of(block, tile - 1));
      all[tile] += sum;
      poll_for_cancellation();
    }
    return all;
  }

  // Returns whether every window was solved. Those that were not get the status not_converged.
  [[nodiscard]] bool solve_in_lanes(RowRange blocks) const {
    std::vector<Tile> tiles;
    AnchoredRows reader(whole_, kMaxTileRows);
    for_each_block(blocks, window_, [&](RowRange block) {
      Index anchor = block.first;
      while (anchor + 1 < block.end() && !counts(anchor)) ++anchor;
      reader.anchor_at(anchor);
      const Matrix nothing = Matrix::Zero(out_.size + 1, out_.size + 1);
      std::vector<Matrix> grams = middles(block, nothing, [&](Matrix& sum, RowRange rows) {
        kernel::add_gram(reader.read(rows, kMaxTileRows), sum);
      });
      for (Index tile = 0; tile < count_of(grams); ++tile)
        tiles.push_back({tile_of(block, tile), anchor, std::move(grams[tile])});
    });
    std::atomic<bool> complete = true;
    for_each_task(
        Partition(count_of(tiles), 16 * simd::kLanes, static_cast<double>(tile_rows_) * row_cost()),
        [&](RowRange task) {
          if (!solve_tiles(std::span(tiles).subspan(task.first, task.count))) complete = false;
        });
    return complete;
  }

  // Each lane takes a tile, so running sums add packet to packet.
  [[nodiscard]] bool solve_tiles(std::span<const Tile> tiles) const {
    LaneSolver solver(model_);
    const Index cols = solver.cols();
    const Index entries = solver.entries();
    AnchoredRows reader(whole_, kMaxTileRows);
    Matrix by_lane =
        Matrix::Zero(kMaxTileRows, 2 * cols * simd::kLanes);  // each head, then its tail
    LaneSolver::Packets by_row(kMaxTileRows * 2 * cols);
    LaneSolver::Packets before(tile_rows_ * entries);  // the sums of each window's head
    LaneSolver::Packets running(entries);
    // Calls visit(place, value) for each entry of the packed triangle of sums + z·zᵀ.
    const auto add_square = [cols](const simd::Packet* z, const simd::Packet* sums,
                                   const auto& visit) {
      for (Index j = 0, place = 0; j < cols; ++j) {
        const simd::Packet factor = z[j];
        for (Index i = 0; i <= j; ++i, ++place)
          visit(place, simd::multiply_add(z[i], factor, sums[place]));
      }
    };
    bool complete = true;
    for_each_block({0, count_of(tiles)}, simd::kLanes, [&](RowRange batch) {
      const auto lanes = tiles.subspan(batch.first, batch.count);
      for (int lane = 0; lane < batch.count; ++lane) {
        const auto& [rows, anchor, middle] = lanes[lane];
        reader.anchor_at(anchor);
        auto both = by_lane.middleCols(2 * cols * lane, 2 * cols);
        both.leftCols(cols) = reader.read({rows.first - window_, rows.count}, kMaxTileRows);
        both.rightCols(cols) = reader.read(rows, kMaxTileRows);
        solver.load(lane, reader, middle, running);
      }
      interleave(by_lane, tile_rows_, by_row);
      for (Index i = tile_rows_ - 1; i > 0; --i) {
        simd::Packet* earlier = &before[(i - 1) * entries];
        add_square(&by_row[2 * i * cols], earlier + entries,
                   [=](Index place, simd::Packet sum) { earlier[place] = sum; });
      }
      for (Index i = 0; i < tile_rows_; ++i) {
        add_square(&by_row[((2 * i) + 1) * cols], running.data(),
                   [sums = running.data(), head = &before[i * entries], gram = solver.gram.data()](
                       Index place, simd::Packet sum) {
                     sums[place] = sum;
                     gram[place] = sum + head[place];
                   });
        complete = solve_row(solver, lanes, i) && complete;
      }
      poll_for_cancellation();
    });
    return complete;
  }

  // Solves the window that ends at row i of each lane's tile.
  bool solve_row(LaneSolver& solver, std::span<const Tile> lanes, Index i) const {
    for (int lane = 0; lane < count_of(lanes); ++lane)
      solver.rows[lane] = static_cast<double>(
          out_.n_obs[std::min(lanes[lane].rows.first + i, lanes[lane].rows.end() - 1)]);
    solver.solve();
    bool complete = true;
    for (int lane = 0; lane < count_of(lanes); ++lane) {
      const Index row = lanes[lane].rows.first + i;
      if (row >= lanes[lane].rows.end() ||
          (out_.n_obs[row] >= least_rows_ && solver.record(lane, row, out_)))
        continue;
      out_.status[row] = Status::not_converged;
      complete = false;
    }
    return complete;
  }

  [[nodiscard]] StreamingQr factor_of(RowRange rows) const {
    const CopiedRows copy(whole_, rows, rows.count);
    return StreamingQr::of(copy.data.x, copy.data.y, copy.data.sample_weight, whole_.intercept);
  }

  // Whether the window still needs a fit.
  [[nodiscard]] bool open(Index row) const {
    if (solves_in_lanes(whole_) && out_.status[row] != Status::not_converged) return false;
    if (out_.n_obs[row] >= least_rows_) return true;
    const CopiedRows checked(whole_, RowRange{row, 1}, 1);
    out_.leave_out(row, Status::too_few_rows);
    return false;
  }

  // Solves the windows that the lanes left (ill-conditioned or almost exact fits), by merging QRs.
  void solve_the_rest(RowRange block) const {
    Indices merged;
    for (Index row = block.first; row < block.end(); ++row) {
      if (!open(row)) continue;
      const Index count = std::min(row + 1, window_);
      if (count > kMaxRefittedWindow) {
        merged.push_back(row);
        continue;
      }
      const CopiedRows rows(whole_, RowRange{row + 1 - count, count}, count);
      out_.record(row, whole_, [&](Errors errors) { return fit_model(rows.problem(errors)); });
      poll_for_cancellation();
    }
    if (merged.empty()) return;
    const auto add = [&](StreamingQr& sum, RowRange rows) { sum += factor_of(rows); };
    const std::vector<StreamingQr> shared = middles(block, StreamingQr{whole_.intercept}, add);
    parallel_for(count_of(shared), [&](Index tile) {
      const RowRange rows = tile_of(block, tile);
      auto next = std::ranges::lower_bound(merged, rows.first);
      if (next == merged.end() || *next >= rows.end()) return;
      std::vector<StreamingQr> heads(rows.count, {whole_.intercept});
      for (Index i = rows.count - 1; i > 0 && block.first > 0; --i) {
        add(heads[i - 1] = heads[i], {rows.first + i - window_, 1});
        poll_for_cancellation();
      }
      StreamingQr running = shared[tile];
      for (Index row = rows.first; row < rows.end(); ++row) {
        add(running, {row, 1});
        if (next == merged.end() || *next != row) continue;
        ++next;
        StreamingQr& window = heads[row - rows.first];
        window += running;
        out_.record(row, whole_,
                    [&](Errors errors) { return window.fit({whole_.intercept, 0, {errors}}); });
        poll_for_cancellation();
      }
    });
  }

  const Problem& whole_;
  const Weights& weights_;
  LaneModel model_;
  Index window_;
  Index least_rows_;
  Index tile_rows_;
  const ManyFits& out_;
};

}  // namespace

void rolling_least_squares(const Problem& whole, Index window, Index least_rows,
                           const ManyFits& out) {
  const Vector epsilons = judged_epsilons(whole.x, whole.weights(), whole.intercept);
  ArrayView x = whole.x;
  x.column_epsilons = epsilons.data();
  x.epsilons_are_judged = true;
  const Problem judged{x, whole.family, whole.intercept, {}, {Errors::classical}};
  Rolling(judged, epsilons, window, least_rows, out).run();
}

}  // namespace lmfast
