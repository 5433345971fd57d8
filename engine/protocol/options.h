#pragma once

#include <functional>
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
  // Made by choice().
  struct Choice {
    std::vector<std::string> words;
    std::function<size_t()> chosen;  // an index of `words`
    std::function<void(size_t)> choose;
  };
  struct Device {
    DeviceChoice* value;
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
  std::variant<Integer, Number, Switch, Text, Choice, Device, Integers, List> target;
  std::string_view help;

  template <class T>
  static Choice choice(T& value, const std::vector<Word<std::type_identity_t<T>>>& words) {
    Choice row{.chosen = [&value, words]() -> size_t {
                 return std::ranges::find(words, value, &Word<T>::value) - words.begin();
               },
               .choose = [&value, words](size_t index) { value = words[index].value; }};
    for (const Word<T>& word : words) row.words.emplace_back(word.text);
    return row;
  }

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
