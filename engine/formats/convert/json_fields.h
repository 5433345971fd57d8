#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "engine/seam/files.h"

namespace varve::convert {

// A byte-order mark is allowed. Nesting is limited to 64 levels.
Result<nlohmann::json> parse_json(std::string_view text);
// The file holds one object, in at most 256 MiB.
Result<nlohmann::json> read_json(FileSystem& files, const std::string& path);
// An empty object if there is no such file.
Result<nlohmann::json> read_optional_json(FileSystem& files, const std::string& path);

// Null if `object` is no object or lacks the key.
const nlohmann::json& member(const nlohmann::json& object, std::string_view key);

// Reads an object's fields; null counts as missing. The first failure goes to `status` and names
// its key, and a harmless value is returned, so a caller checks once after all its reads.
class JsonFields {
 public:
  JsonFields(const nlohmann::json& object, Status& status) : object_(object), status_(status) {}

  bool has(std::string_view key) const { return !at(key).is_null(); }
  const nlohmann::json& at(std::string_view key) const { return member(object_, key); }
  JsonFields inside(std::string_view key) const { return {at(key), status_}; }

  // From 1 to 2^24.
  int32_t count(std::string_view key, std::optional<int32_t> fallback = {}) const;
  // Above 0.
  double number(std::string_view key, std::optional<double> fallback = {}) const;
  bool flag(std::string_view key, bool fallback) const;
  std::string text(std::string_view key, std::optional<std::string_view> fallback = {}) const;

  void require(bool holds, ErrorCode code, std::string message) const;

 private:
  void refuse(std::string_view key, std::string_view wanted) const;

  const nlohmann::json& object_;
  Status& status_;
};

}  // namespace varve::convert
