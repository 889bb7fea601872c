// Refusing a problem that is too large, before any time is spent on it.
#pragma once

#include <sys/mman.h>

#include <string>

#include "lmfast/base/types.hpp"

namespace lmfast {

// Python sees a MemoryError.
class NoRoom final : public std::bad_alloc {
 public:
  explicit NoRoom(double bytes)
      : text_("this fit needs about " +
              std::to_string(static_cast<Index>(std::min(bytes / 1e6, 1e18))) +
              " MB of workspace, which is more than this process can have; use fewer columns, "
              "levels or classes") {}
  [[nodiscard]] const char* what() const noexcept override { return text_.what(); }

 private:
  std::runtime_error text_;  // a string whose copy cannot throw
};

// Fewer numbers are not worth asking about.
inline constexpr double kSmallWorkspace = 1e7;

// Asks the system for room for so many numbers, and hands it back untouched.
inline void require_workspace(double values) {
  if (values < kSmallWorkspace) return;
  const auto bytes = static_cast<std::size_t>(std::min(8 * values, 1e18));
  void* room = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (room == MAP_FAILED) throw NoRoom(8 * values);
  munmap(room, bytes);
}

}  // namespace lmfast
