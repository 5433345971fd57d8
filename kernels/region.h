#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "kernels/portable.h"

namespace varve {

// Elements in a device's address space. Only kernels look behind `data`: to host code it is a
// name, and in a simulation without weights nothing is there.
template <class T>
struct Region {
  T* data = nullptr;
  uint64_t count = 0;

  VARVE_PORTABLE bool empty() const { return count == 0; }
  VARVE_PORTABLE uint64_t size_bytes() const { return count * sizeof(T); }
  VARVE_PORTABLE Region slice(uint64_t first, uint64_t length) const {
    return {data + first, length};
  }
  VARVE_PORTABLE Region first(uint64_t length) const { return {data, length}; }

  template <class U>
  VARVE_PORTABLE auto as() const {
    using Element = std::conditional_t<std::is_const_v<T>, const U, U>;
    return Region<Element>{reinterpret_cast<Element*>(data), size_bytes() / sizeof(U)};
  }
  VARVE_PORTABLE auto bytes() const { return as<std::byte>(); }
  VARVE_PORTABLE operator Region<const T>() const { return {data, count}; }
};

// What an operation reads, and what it writes (and perhaps reads).
template <class T>
using In = Region<const T>;
template <class T>
using Out = Region<T>;

}  // namespace varve
