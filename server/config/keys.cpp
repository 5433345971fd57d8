#include "server/config/keys.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "server/config/strata.h"

namespace varve::config {

std::vector<std::string> values_of(const Field& field) {
  std::vector<std::string> values;
  for (const Field& item : field.is_array() ? field.items() : std::vector{field}) {
    std::string value = item.is_text() ? item.text() : item.json_text();
    if (!value.empty()) values.push_back(std::move(value));
  }
  return values;
}

bool is_known(std::string_view name) {
  Options options;
  return std::ranges::count(option_table(options), name, &Option::name) > 0 ||
         find_strata_setting(name) != nullptr;
}

Status apply_key(const std::string& key, const Field& field, Settings& settings) {
  const std::string name = option_name(key);
  const std::vector<Option> table = option_table(settings.options);
  const auto option = std::ranges::find(table, name, &Option::name);
  const std::vector<std::string> values = values_of(field);
  if (option == table.end()) {
    const StrataSetting* strata = find_strata_setting(name);
    if (strata == nullptr) return set_option(settings.options, key, "");  // suggests another
    for (const std::string& value : values) {
      const auto assignment = translate(*strata, key, value, settings);
      if (assignment) VARVE_TRY(set_option(settings.options, *assignment));
    }
    return {};
  }
  if (std::holds_alternative<Option::Integers>(option->target)) {
    return set_option(settings.options, name, fmt::format("{}", fmt::join(values, ",")));
  }
  if (values.size() > 1 && !std::holds_alternative<Option::List>(option->target)) {
    return make_error(ErrorCode::invalid_input, "'{}' must be one value, not an array", key);
  }
  for (const std::string& value : values) {
    const bool in_stratas_words = settings.has_strata_file || name == "vision";
    VARVE_TRY(set_option(settings.options, name,
                         in_stratas_words ? translate_value(name, value, settings) : value));
  }
  return {};
}

Status apply_vision(const Field& vision, Settings& settings) {
  if (!vision.is_object()) return apply_key("vision", vision, settings);
  const Field gpu = vision["gpu"];
  Vision& where = settings.options.engine.vision;
  where = Vision::on;
  if (gpu.present()) where = gpu.json_text() == "false" ? Vision::cpu : Vision::gpu;
  for (const auto& [key, field] : vision.members()) {
    if (key == "gpu" || key == "mmproj" || key == "max_tokens") continue;
    settings.ignored["varve encodes pictures in its engine"].insert("vision." + key);
  }
  VARVE_TRY(apply_key("mmproj", vision["mmproj"], settings));
  return apply_key("max_picture_tokens", vision["max_tokens"], settings);
}

}  // namespace varve::config
