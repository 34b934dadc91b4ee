// Moves values between the type that a tensor stores and the type that kernels compute in.
#pragma once

#include <cstdint>
#include <type_traits>
#include <voxfuse/float16.hpp>

#include "kernel/indexing.hpp"

namespace voxfuse::detail {

/// Calls `body(std::type_identity<Element>{})` with the type that is stored. Branch once for a
/// group of values. Only a kernel that computes in float meets two-byte tensors.
template <class T, class Body>
KOKKOS_FORCEINLINE_FUNCTION void with_storage(Storage storage, const Body& body) {
  if constexpr (std::is_same_v<T, float>) {
    if (storage != Storage::native) {
      if (storage == Storage::float16) return body(std::type_identity<Float16>{});
      return body(std::type_identity<BFloat16>{});
    }
  }
  body(std::type_identity<T>{});
}

template <class T>
KOKKOS_FORCEINLINE_FUNCTION int stored_bytes(const TensorRef& tensor) {
  return tensor.storage == Storage::native ? sizeof(T) : sizeof(Float16);
}

/// The element type of the tag that `with_storage` passes.
template <class Tag>
using Stored = typename Tag::type;

/// A two-byte element as a float; anything else as it is.
template <class M, class Element>
KOKKOS_FORCEINLINE_FUNCTION auto widen(Element x) {
  if constexpr (sizeof(Element) == 2) {
    return M::widen(x);
  } else {
    return x;
  }
}

template <class M, class Element, class T>
KOKKOS_FORCEINLINE_FUNCTION Element narrow(T x) {
  if constexpr (sizeof(Element) == 2) {
    return M::narrow(static_cast<float>(x), std::type_identity<Element>{});
  } else {
    return static_cast<Element>(x);
  }
}

/// Two neighbouring two-byte elements are one word, with the first in its lower half.
template <class M, class Element>
KOKKOS_FORCEINLINE_FUNCTION void widen_pair(std::uint32_t word, float& first, float& second) {
  first = M::widen(same_bits<Element>(static_cast<std::uint16_t>(word)));
  second = M::widen(same_bits<Element>(static_cast<std::uint16_t>(word >> 16U)));
}

template <class M, class Element>
KOKKOS_FORCEINLINE_FUNCTION std::uint32_t narrow_pair(float first, float second) {
  return M::narrow_pair(first, second, std::type_identity<Element>{});
}

/// `Count` neighbours as they are stored. They move with one instruction if they take at most 16
/// bytes, and must be aligned to their size.
template <class Element, int Count = 16 / sizeof(Element)>
struct alignas(Count * sizeof(Element)) [[gnu::may_alias]] Packet {
  static constexpr int count = Count;
  static constexpr bool in_pairs = sizeof(Element) == 2;

  std::conditional_t<in_pairs, std::uint32_t, Element> words[in_pairs ? Count / 2 : Count];

  KOKKOS_FORCEINLINE_FUNCTION static bool fits(const Element* address) {
    return reinterpret_cast<std::uintptr_t>(address) % alignof(Packet) == 0;
  }

  KOKKOS_FORCEINLINE_FUNCTION static Packet load(const Element* aligned) {
    return *reinterpret_cast<const Packet*>(aligned);
  }

  KOKKOS_FORCEINLINE_FUNCTION void store(Element* aligned) const {
    *reinterpret_cast<Packet*>(aligned) = *this;
  }

  template <class M, class T>
  KOKKOS_FORCEINLINE_FUNCTION void unpack(T* values) const {
    VOXFUSE_UNROLL
    for (int i = 0; i < Count; i += in_pairs ? 2 : 1) {
      if constexpr (in_pairs) {
        widen_pair<M, Element>(words[i / 2], values[i], values[i + 1]);
      } else {
        values[i] = words[i];
      }
    }
  }

  template <class M, class T>
  KOKKOS_FORCEINLINE_FUNCTION static Packet pack(const T* values) {
    Packet packet;
    VOXFUSE_UNROLL
    for (int i = 0; i < Count; i += in_pairs ? 2 : 1) {
      if constexpr (in_pairs) {
        packet.words[i / 2] = narrow_pair<M, Element>(values[i], values[i + 1]);
      } else {
        packet.words[i] = values[i];
      }
    }
    return packet;
  }
};

}  // namespace voxfuse::detail
