// Calls and their results as flat arrays of numbers, to be stored or sent to other processes.
//
// A call is the number of a function followed by its arguments. A plain value travels as its
// members; a design or a loss as the call that builds it; and an array of rows as a mere name for
// the rows that the receiver holds.
#pragma once

#include <array>
#include <memory>
#include <tuple>
#include <typeinfo>
#include <utility>

#include "lmfast/array/array_view.hpp"

namespace lmfast {

using Message = std::vector<double>;
using MessageView = std::span<const double>;

enum class Role : std::uint8_t { x, y, weights, offset, trials, groups, factors, derived };

// Some rows of the data. Indexed by Role; an array that is not given is empty.
using Chunk = std::array<ArrayView, static_cast<std::size_t>(Role::derived)>;

// Identifies the array that a view stands for, when its rows are in a source's chunks.
struct Remote {
  Source* source;
  Role role;
  Message recipe;  // if derived: the call that makes a matrix of them from a chunk
};

class Writer;

// The base of polymorphic arguments, such as designs and losses, that can go in a message.
class Portable {
 public:
  virtual ~Portable() = default;

  // Writes the call that builds the same thing on a chunk.
  virtual void serialize(Writer& /*out*/) const { throw std::logic_error("it is not portable"); }
};

template <class T>
concept Dense = std::is_base_of_v<Eigen::EigenBase<T>, T>;

template <class T>
concept HasMembers = requires(T value) { T::members(value); };

// The type that owns the values which a T only views.
template <class T>
struct Owned {
  using Type = T;
};
template <>
struct Owned<ConstMatrixRef> {
  using Type = Matrix;
};
template <>
struct Owned<std::string_view> {
  using Type = std::string;
};

class Reader {
 public:
  explicit Reader(MessageView message, const Chunk& chunk = {}) : rest_(message), chunk_(chunk) {}

  // The next value, which lives as long as the reader.
  template <class T>
  const auto& take() {
    if constexpr (std::is_base_of_v<Portable, T>) {
      return dynamic_cast<const T&>(*static_cast<const Portable*>(evaluate()));
    } else if constexpr (std::is_same_v<T, Chunk>) {
      return chunk_;
    } else {
      auto& value = keep(new typename Owned<T>::Type{});
      read(value);
      return std::as_const(value);
    }
  }

  template <class T>
  void read(T& value) {
    if constexpr (std::is_enum_v<T>) {
      value = static_cast<T>(static_cast<Index>(next(1)[0]));
    } else if constexpr (std::is_arithmetic_v<T>) {
      value = static_cast<T>(next(1)[0]);
    } else if constexpr (std::is_pointer_v<T>) {
      value = next(1)[0] == 0 ? nullptr : &take<std::remove_cvref_t<decltype(*value)>>();
    } else if constexpr (Dense<T>) {
      const Index rows = length();
      const Index cols = length();
      if (T::ColsAtCompileTime == 1 && cols != 1) refuse();
      const MessageView values = next(rows * cols);
      value.resize(rows, cols);
      std::ranges::copy(values, value.data());
    } else if constexpr (HasMembers<T>) {
      std::apply([&](auto&... members) { (read(members), ...); }, T::members(value));
    } else {
      value.resize(length());
      for (auto& item : value) read(item);
    }
  }
  void read(ArrayView& view);

  [[nodiscard]] bool finished() const { return rest_.empty(); }

  template <class T>
  T& keep(T* owned) {
    kept_.emplace_back(owned, [](const void* value) { delete static_cast<const T*>(value); });
    return *owned;
  }

  // Reads a call and makes it. Returns its result.
  const void* evaluate();

 private:
  [[noreturn]] static void refuse();
  MessageView next(Index count);
  Index length();

  MessageView rest_;
  Chunk chunk_;
  std::vector<std::unique_ptr<const void, void (*)(const void*)>> kept_;
};

// The entry points of one registered function: build an object, answer a pass, or merge answers.
struct Routine {
  const void* (*evaluate)(Reader& arguments) = nullptr;
  Message (*answer)(Reader& arguments) = nullptr;
  Message (*merge)(MessageView first, MessageView second) = nullptr;
};

// Returns the number of the routine, which is the same in every process.
double enroll(const std::type_info& name, Routine routine);
const Routine& find_routine(double number);

template <auto Function>
struct Callable;

template <class Returned, class... Parameters, Returned (*Function)(Parameters...)>
struct Callable<Function> {
  using Result = Returned;

  static void write(auto& out, const std::remove_cvref_t<Parameters>&... arguments) {
    (out.write(arguments), ...);
  }

  static Result invoke(Reader& in) {
    // Braces evaluate from left to right.
    using Taken = std::tuple<decltype(in.take<std::remove_cvref_t<Parameters>>())...>;
    return std::apply(Function, Taken{in.take<std::remove_cvref_t<Parameters>>()...});
  }

  static const void* evaluate(Reader& in) {
    const Result& result = in.keep(new Result(invoke(in)));
    if constexpr (std::is_base_of_v<Portable, Result>) {
      return static_cast<const Portable*>(&result);
    } else {
      return &result;
    }
  }
};

// Each is enrolled when the library is loaded, so a process can serve calls that it never made.
template <auto Function>
// NOLINTNEXTLINE(bugprone-throwing-static-initialization): only if there is no memory at all
inline const double kBuilder = enroll(typeid(Callable<Function>), {Callable<Function>::evaluate});

template <class T, class... Arguments>
T construct(const Arguments&... arguments) {
  return T(arguments...);
}

class Writer {
 public:
  template <class T>
  void write(const T& value) {
    if constexpr (std::is_enum_v<T> || std::is_arithmetic_v<T>) {
      message.push_back(static_cast<double>(value));
    } else if constexpr (std::is_pointer_v<T>) {
      write(value != nullptr);
      if (value != nullptr) write(*value);
    } else if constexpr (std::is_base_of_v<Portable, T>) {
      value.serialize(*this);
    } else if constexpr (Dense<T>) {
      write(value.rows());
      write(value.cols());
      for (Index j = 0; j < value.cols(); ++j) append({value.col(j).data(), value.col(j).size()});
    } else if constexpr (HasMembers<T>) {
      write_all(T::members(value));
    } else if constexpr (!std::is_same_v<T, Chunk>) {
      write(value.size());
      for (const auto& item : value) write(item);
    }
  }
  void write(const ArrayView& view);

  template <class Tuple>
  void write_all(const Tuple& values) {
    std::apply([&](const auto&... value) { (write(value), ...); }, values);
  }

  template <auto Function>
  void call(const auto&... arguments) {
    write(kBuilder<Function>);
    Callable<Function>::write(*this, arguments...);
  }

  template <class T, class... Arguments>
  void construct(const Arguments&... arguments) {
    call<lmfast::construct<T, Arguments...>>(arguments...);
  }

  Message message;

 private:
  void append(std::pair<const double*, Index> values);
};

template <class T>
Message to_message(const T& value) {
  Writer out;
  out.write(value);
  return std::move(out.message);
}

template <class T>
T from_message(MessageView message) {
  T value{};
  Reader(message).read(value);
  return value;
}

}  // namespace lmfast
