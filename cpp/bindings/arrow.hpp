// Reads a frame of plain numbers through the Arrow C stream interface, which hands over the names,
// types and memory of all its columns in one call.
#pragma once

#include "tables.hpp"

namespace lmfast::bindings {

// The interface fixes the layout of these three structures.
struct ArrowSchema {
  const char* format;
  const char* name;
  const char* metadata;
  std::int64_t flags;
  std::int64_t n_children;
  ArrowSchema** children;
  ArrowSchema* dictionary;
  void (*release)(ArrowSchema*);
  void* private_data;
};

struct ArrowArray {
  std::int64_t length;
  std::int64_t null_count;
  std::int64_t offset;
  std::int64_t n_buffers;
  std::int64_t n_children;
  const void** buffers;
  ArrowArray** children;
  ArrowArray* dictionary;
  void (*release)(ArrowArray*);
  void* private_data;
};

struct ArrowStream {
  int (*get_schema)(ArrowStream*, ArrowSchema*);
  int (*get_next)(ArrowStream*, ArrowArray*);
  const char* (*get_last_error)(ArrowStream*);
  void (*release)(ArrowStream*);
  void* private_data;
};

// Whoever receives a schema or an array must release it.
template <class Exported>
struct Received : Exported, Uncopyable {
  Received() : Exported{} {}
  ~Received() {
    if (this->release != nullptr) this->release(this);
  }
};

inline std::optional<Scalar> scalar_of(const ArrowSchema& column) {
  const std::string_view format = column.format;
  if (column.dictionary != nullptr || column.metadata != nullptr) return std::nullopt;
  if (format == "g") return Scalar::float64;
  if (format == "f") return Scalar::float32;
  return format == "l" ? std::optional(Scalar::int64) : std::nullopt;
}

// Returns null unless the frame is one batch of such columns, with no null among them.
inline std::unique_ptr<HeldTable> table_from_arrow(const py::capsule& exported,
                                                   std::vector<std::string> names) {
  auto* stream =
      static_cast<ArrowStream*>(PyCapsule_GetPointer(exported.ptr(), "arrow_array_stream"));
  if (stream == nullptr) throw py::error_already_set();
  Received<ArrowSchema> schema;
  if (stream->get_schema(stream, &schema) != 0 || schema.n_children != count_of(names))
    return nullptr;
  const std::span columns(schema.children, names.size());
  if (!std::ranges::all_of(
          columns, [](const ArrowSchema* column) { return scalar_of(*column).has_value(); }))
    return nullptr;
  auto batch = std::make_unique<Received<ArrowArray>>();
  Received<ArrowArray> next;
  if (stream->get_next(stream, batch.get()) != 0 || batch->release == nullptr ||
      batch->length == 0 || stream->get_next(stream, &next) != 0 || next.release != nullptr)
    return nullptr;

  auto held = std::make_unique<HeldTable>(
      HeldTable{.epsilons = Vector(count_of(names)), .names = std::move(names)});
  std::vector<DenseRun> runs;
  for (Index j = 0; j < schema.n_children; ++j) {
    const ArrowArray& column = *batch->children[j];
    if (column.null_count != 0) return nullptr;
    ArrayView values{
        .scalar = scalar_of(*columns[j]).value_or(Scalar{}), .rows = batch->length, .cols = 1};
    values.row_stride = values.col_stride = values.item_bytes();
    values.data = static_cast<const std::byte*>(column.buffers[1]) +
                  ((batch->offset + column.offset) * values.row_stride);
    held->epsilons[j] = values.scalar == Scalar::float32 ? kFloatEpsilon : kEpsilon;
    runs.push_back({j, values});
  }
  held->table =
      std::make_unique<Table>(batch->length, schema.n_children, std::move(runs), SparseRows{});
  held->values = held->table->view();
  held->values.column_epsilons = held->epsilons.data();
  held->values.names = held->names.data();
  held->arrays = py::capsule(batch.release(),
                             [](void* owned) { delete static_cast<Received<ArrowArray>*>(owned); });
  return held;
}

}  // namespace lmfast::bindings
