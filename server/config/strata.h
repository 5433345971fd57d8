// What Strata's flags and config keys mean to varve.
#pragma once

#include <optional>
#include <string_view>

#include "server/config/settings.h"

namespace varve::config {

// A flag or config key of Strata's for which varve has no option of the same name.
struct StrataSetting {
  enum class Treatment {
    renamed,  // `text` is the option
    pack,
    ignored,  // `text` says why it does not matter
    refused,  // without it the answers would be others; `text` says why
    refused_unless_off,
  };

  std::string_view names;  // with spaces between them; a final * stands for any ending
  Treatment treatment;
  std::string_view text;
};

// "max_context" and "--max-context=8" both give "max-context".
std::string option_name(std::string_view key_or_flag);

const StrataSetting* find_strata_setting(std::string_view name);

// `shown` is the name as the user wrote it. Returns "option=value" if that is what it means.
std::optional<std::string> translate(const StrataSetting& setting, const std::string& shown,
                                     std::string_view value, Settings& settings);

// For an option that both have: what Strata's value means in varve's words.
std::string translate_value(std::string_view name, const std::string& value, Settings& settings);

// For a key of Strata's file: varve's word for a value that only Strata takes. Empty is no value.
std::optional<std::string_view> synonym_of(std::string_view name, std::string_view value);

// Whether the default can stand in for a value that varve does not take, with the same answers.
bool only_tunes(std::string_view name);

}  // namespace varve::config
