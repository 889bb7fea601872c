// The widest vector of the instruction set being compiled for. Eigen supplies the types and the
// instructions; GCC and Clang supply +, −, ×, / and ?: on them, so kernels read as scalar code.
// No other file touches Eigen's internals.
#pragma once

#include <array>
#include <cstring>

#include "lmfast/base/types.hpp"

namespace lmfast::simd {

template <class T>
using PacketOf = typename Eigen::internal::packet_traits<T>::type;
using Packet = PacketOf<double>;

template <class T>
inline constexpr Index kLanesOf = sizeof(PacketOf<T>) / sizeof(T);
inline constexpr Index kLanes = kLanesOf<double>;

#if defined(__AVX512F__) || defined(__aarch64__)
inline constexpr int kRegisters = 32;
#else
inline constexpr int kRegisters = 16;
#endif

#if defined(__FMA__) || defined(__aarch64__)
inline constexpr bool kFusedMultiplyAdd = true;
#else
inline constexpr bool kFusedMultiplyAdd = false;
#endif

template <class T>
PacketOf<T> broadcast(T value) {
  return Eigen::internal::pset1<PacketOf<T>>(value);
}

template <class T>
PacketOf<T> load(const T* source) {
  return Eigen::internal::ploadu<PacketOf<T>>(source);
}

template <class T>
using Lanes [[gnu::vector_size(kLanes * sizeof(T))]] = T;

// kLanes values of type T from any address, aligned or not, as doubles.
template <class T>
Packet load_as_double(const void* source) {
  Lanes<T> values;
  std::memcpy(&values, source, sizeof values);
#if defined(__AVX2__) && !defined(__AVX512F__)
  // These avoid GCC's own conversions, which work in two halves, or value by value.
  if constexpr (std::is_same_v<T, float>) return _mm256_cvtps_pd(values);
  if constexpr (std::is_same_v<T, std::uint8_t>)
    return _mm256_cvtepi32_pd(_mm_cvtepu8_epi32(_mm_loadu_si32(source)));
#endif
  return __builtin_convertvector(values, Packet);
}

// Shifted into a float32's place, the bits of a float16 stand for its value over 2¹¹².
template <>
inline Packet load_as_double<Eigen::half>(const void* source) {
  Lanes<std::uint16_t> halves;
  std::memcpy(&halves, source, sizeof halves);
  const auto bits = __builtin_convertvector(halves, Lanes<std::uint32_t>);
  const auto size = (bits & 0x7FFFU) << 13U;
  const auto moved = ((bits & 0x8000U) << 16U) | (size >= 0xF800000U ? size | 0x70000000U : size);
  return load_as_double<float>(&moved) * 0x1p112;
}

inline void store(double* target, Packet values) { Eigen::internal::pstoreu(target, values); }

inline void store(float* target, Packet values) {
  const auto narrow = __builtin_convertvector(values, Lanes<float>);
  std::memcpy(target, &narrow, sizeof narrow);
}

// a·b + c, with one rounding where kFusedMultiplyAdd.
template <class P>
P multiply_add(P a, P b, P c) {
  return Eigen::internal::pmadd(a, b, c);
}

template <class P>
double sum(P values) {
  return Eigen::internal::predux(values);
}

inline double smallest(Packet values) { return Eigen::internal::predux_min(values); }
inline Packet min(Packet a, Packet b) { return a < b ? a : b; }
inline Packet max(Packet a, Packet b) { return a > b ? a : b; }
inline Packet abs(Packet values) { return Eigen::internal::pabs(values); }

// Eigen's AVX-512 root is an approximation unless EIGEN_FAST_MATH is 0, as the build sets it.
inline Packet sqrt(Packet values) { return Eigen::internal::psqrt(values); }

// Makes the compiler load a value once, where it would fold the load into each of its uses.
template <class P>
P in_register(P values) {
#ifdef __x86_64__
  asm("" : "+v"(values));
#endif
  return values;
}

// A loop over `count` values can end with a packet that overlaps the one before it.
// This is 1 in the lanes of that packet that are new, and 0 in the others.
inline Packet fresh_lanes(Index count) {
  const auto repeated = static_cast<double>(round_up(count, kLanes) - count);
  return Eigen::internal::plset<Packet>(0.0) >= repeated ? broadcast(1.0) : Packet{};
}

// Four values of type T, whatever the width of a packet.
template <class T>
using Quad [[gnu::vector_size(4 * sizeof(T))]] = T;

// Adds the sums of four packets to out[0], …, out[3]. Summing them together takes fewer shuffles.
template <class T>
[[gnu::always_inline]] inline void add_sums(const PacketOf<T> (&packets)[4], double* out) {
  if constexpr (kLanesOf<T> < 4) {
    for (int k = 0; k < 4; ++k) out[k] += sum(packets[k]);
  } else {
    const auto folded = [&](int k) {
      const PacketOf<T> all = packets[k];
      Quad<T> total{all[0], all[1], all[2], all[3]};
      for (int i = 4; i < kLanesOf<T>; i += 4)
        total += Quad<T>{all[i], all[i + 1], all[i + 2], all[i + 3]};
      return total;
    };
    const auto paired = [](Quad<T> a, Quad<T> b) {
      return Quad<T>{a[0], b[0], a[2], b[2]} + Quad<T>{a[1], b[1], a[3], b[3]};
    };
    const Quad<T> a = paired(folded(0), folded(1));
    const Quad<T> b = paired(folded(2), folded(3));
    const Quad<T> sums = Quad<T>{a[0], a[1], b[2], b[3]} + Quad<T>{a[2], a[3], b[0], b[1]};
    Quad<double> total;
    std::memcpy(&total, out, sizeof total);
    total += __builtin_convertvector(sums, Quad<double>);
    std::memcpy(out, &total, sizeof total);
  }
}

using Square = Eigen::internal::PacketBlock<Packet, kLanes>;

inline void transpose(Square& square) { Eigen::internal::ptranspose(square); }

// Calls body(0), …, body(Count − 1) with no loop left, so that arrays of packets stay in registers.
template <int Count, class Body>
[[gnu::always_inline]] inline void unroll(const Body& body) {
#pragma GCC unroll 32
  for (int i = 0; i < Count; ++i) body(i);
}

// Calls body.operator()<size>() for a size from 1 to Max that is known only at run time.
template <int Max, class Body>
[[gnu::always_inline]] inline void with_size(Index size, const Body& body) {
  if (Max == 1 || size >= Max) {
    body.template operator()<Max>();
  } else if constexpr (Max > 1) {
    with_size<Max - 1>(size, body);
  }
}

}  // namespace lmfast::simd
