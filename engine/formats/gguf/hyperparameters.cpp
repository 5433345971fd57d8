#include "engine/formats/gguf/hyperparameters.h"

#include <algorithm>
#include <cmath>

namespace varve::arch {

int32_t Hyperparameters::count(std::string_view key, int32_t high,
                               std::optional<int32_t> fallback) {
  return integer(key, 1, high, fallback);
}

int32_t Hyperparameters::index(std::string_view key, int32_t size) {
  return integer(key, 0, size - 1, {});
}

int32_t Hyperparameters::integer(std::string_view key, int32_t low, int32_t high,
                                 std::optional<int32_t> fallback) {
  const std::string name = full_key(key);
  const auto value = fallback ? metadata_.integer(name, *fallback) : metadata_.integer(name);
  if (value.ok() && *value >= low && *value <= high) return static_cast<int32_t>(*value);
  fail(value.ok() ? make_error(ErrorCode::invalid_input, "{} is {}; it must be from {} to {}", name,
                               *value, low, high)
                  : value.error());
  return low;
}

std::vector<int64_t> Hyperparameters::list(std::string_view key, std::optional<size_t> size,
                                           int64_t high) {
  const std::string name = full_key(key);
  const Result<std::vector<int64_t>> values = metadata_.integers(name);
  const auto in_range = [&](int64_t value) { return value >= 0 && value <= high; };
  const size_t wanted = size.value_or(values.ok() ? values->size() : 0);
  if (values.ok() && values->size() == wanted && std::ranges::all_of(*values, in_range)) {
    return *values;
  }
  fail(values.ok() ? make_error(ErrorCode::invalid_input, "{} must be {} numbers from 0 to {}",
                                name, wanted, high)
                   : values.error());
  return std::vector<int64_t>(wanted);
}

bool Hyperparameters::flag(std::string_view key, bool fallback) {
  const Result<bool> value = metadata_.boolean(full_key(key), fallback);
  if (value.ok()) return *value;
  fail(value.error());
  return fallback;
}

double Hyperparameters::number(std::string_view key, std::optional<double> fallback) {
  const std::string name = full_key(key);
  const auto value = fallback ? metadata_.number(name, *fallback) : metadata_.number(name);
  if (value.ok() && std::isfinite(*value) && *value > 0) return *value;
  fail(value.ok()
           ? make_error(ErrorCode::invalid_input, "{} is {}; it must be positive", name, *value)
           : value.error());
  return 1;
}

std::string Hyperparameters::text(std::string_view key, std::string_view fallback) {
  const Result<std::string> value = metadata_.text(full_key(key), fallback);
  if (value.ok()) return *value;
  fail(value.error());
  return std::string(fallback);
}

void Hyperparameters::require(bool condition, std::string_view problem) {
  if (!condition) fail(make_error(ErrorCode::unsupported, "unsupported model: {}", problem));
}

std::string Hyperparameters::full_key(std::string_view key) const {
  return fmt::format("{}.{}", architecture_, key);
}

void Hyperparameters::fail(Error error) {
  if (status_.ok()) status_ = std::move(error);
}

}  // namespace varve::arch
