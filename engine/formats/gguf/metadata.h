#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "engine/seam/status.h"

namespace varve::gguf {

template <class... Scalars>
using ScalarOrArray = std::variant<Scalars..., std::vector<Scalars>...>;
using Value = ScalarOrArray<uint8_t, int8_t, uint16_t, int16_t, uint32_t, int32_t, float, bool,
                            std::string, uint64_t, int64_t, double>;

// A file's key-value pairs. Getters take any width of their kind of value; their errors name the
// key. With a fallback, only a missing key is forgiven.
class Metadata {
 public:
  bool has(std::string_view key) const;
  void set(std::string key, Value value);
  const std::map<std::string, Value, std::less<>>& entries() const { return entries_; }

  Result<int64_t> integer(std::string_view key) const;
  Result<int64_t> integer(std::string_view key, int64_t fallback) const;
  Result<double> number(std::string_view key) const;
  Result<double> number(std::string_view key, double fallback) const;
  Result<bool> boolean(std::string_view key, bool fallback) const;
  Result<std::string> text(std::string_view key) const;
  Result<std::string> text(std::string_view key, std::string_view fallback) const;
  Result<std::vector<int64_t>> integers(std::string_view key) const;
  Result<const std::vector<std::string>*> texts(std::string_view key) const;

 private:
  std::map<std::string, Value, std::less<>> entries_;
};

}  // namespace varve::gguf
