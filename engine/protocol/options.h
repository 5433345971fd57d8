#pragma once

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "engine/protocol/engine_options.h"
#include "engine/protocol/server_options.h"
#include "engine/seam/status.h"

namespace varve {

struct Options {
  EngineOptions engine;
  ServerOptions server;
};

// A row of the table from which flags, config keys, --set, help and docs/options.md all come.
struct Option {
  struct Integer {
    int64_t* value;
    int64_t low;
    int64_t high;
    bool zero_is_auto = false;
    bool minus_one_is_auto = false;  // where 0 has a meaning of its own
  };
  struct Number {
    double* value;
    double low;
    double high;
    bool minus_one_is_auto = false;
  };
  struct Switch {
    bool* value;
  };
  struct Text {
    std::string* value;
    std::string_view value_name;
  };
  struct Choice {
    std::string* value;
    std::vector<std::string> choices;  // in "word:NAME", any text can stand for NAME
  };
  // "0,2", or one of the words; an array in a config file.
  struct Integers {
    std::string* value;
    std::vector<std::string> words;
  };
  // Repeatable; an array in a config file.
  struct List {
    std::vector<std::string>* values;
    std::string_view value_name;
  };

  std::string_view name;  // "max-context"
  std::variant<Integer, Number, Switch, Text, Choice, Integers, List> target;
  std::string_view help;

  Status set(std::string_view text) const;
  std::string value_text() const;
  std::string value_name() const;  // "N", "on|off", "DIR"
};

// The rows point into `options`.
std::vector<Option> option_table(EngineOptions& options);
std::vector<Option> option_table(ServerOptions& options);
std::vector<Option> option_table(Options& options);

// `key` may have underscores for dashes. An unknown one gets a suggestion.
Status set_option(Options& options, std::string_view key, std::string_view value);
// "KEY=VALUE"
Status set_option(Options& options, std::string_view assignment);

// The table as Markdown.
std::string options_reference();

}  // namespace varve
