// The keys of a config file, as options.
#pragma once

#include "engine/protocol/field.h"
#include "server/config/settings.h"

namespace varve::config {

// Each as it would be typed after a flag.
std::vector<std::string> values_of(const Field& field);

// Whether it is the name of an option, or of a setting in the table of Strata's.
bool is_known(std::string_view name);

// Fails for a key that is not known.
Status apply_key(const std::string& key, const Field& field, Settings& settings);

// Also takes Strata's object that describes its encoder.
Status apply_vision(const Field& vision, Settings& settings);

// Commas separate them.
void add_strata_api_keys(const std::string& list, Settings& settings);

// All of Strata's file. What cannot be followed goes to `settings.ignored` or `settings.refused`.
void apply_strata_keys(const Field& root, Settings& settings);

}  // namespace varve::config
