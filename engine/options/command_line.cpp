#include "engine/options/command_line.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <cstdio>

#include "engine/options/values.h"

namespace varve {

struct CommandLine::Parser {
  CLI::App app;

  CLI::Option* add(const std::string& names, const std::string& help, Handler handler) {
    const CLI::callback_t call = [names,
                                  handler = std::move(handler)](const CLI::results_t& texts) {
      for (const std::string& text : texts) {
        const Status status = handler(text);
        if (!status.ok()) throw CLI::ValidationError(names, status.error().message);
      }
      return true;
    };
    return app.add_option(names, call, help)->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  }

  std::vector<std::string> long_names() const {
    std::vector<std::string> names;
    for (const CLI::Option* option : app.get_options()) {
      for (const std::string& name : option->get_lnames()) names.push_back("--" + name);
    }
    return names;
  }
};

CommandLine::CommandLine(const std::string& command, const std::string& description)
    : parser_(std::make_unique<Parser>()) {
  parser_->app.name("varve " + command)->description(description)->allow_extras();
}

CommandLine::~CommandLine() = default;

void CommandLine::flag(const std::string& names, bool& target, const std::string& help) {
  parser_->app.add_flag_callback(names, [&target] { target = true; }, help);
}

void CommandLine::value(const std::string& names, std::string& target, const std::string& help,
                        Presence presence) {
  const auto store = [&target](const std::string& text) {
    target = text;
    return Status();
  };
  parser_->add(names, help, store)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast)
      ->type_name("TEXT")
      ->default_str(target)
      ->required(presence == Presence::required);
}

void CommandLine::value(const std::string& names, int64_t& target, const std::string& help) {
  const auto store = [&target](const std::string& text) -> Status {
    VARVE_ASSIGN(target, parse_integer(text));
    return {};
  };
  parser_->add(names, help, store)->type_name("N")->default_str(std::to_string(target));
}

void CommandLine::values(const std::string& names, std::vector<std::string>& target,
                         const std::string& help, Presence presence) {
  const auto store = [&target](const std::string& text) {
    target.push_back(text);
    return Status();
  };
  CLI::Option* option = parser_->add(names, help, store);
  option->type_name("TEXT")->required(presence == Presence::required);
  if (option->get_positional()) option->expected(1, -1)->allow_extra_args();
}

void CommandLine::custom(const std::string& names, const std::string& value_name,
                         const std::string& help, Handler handler,
                         const std::optional<std::string>& bare_value) {
  const auto call = [handler = std::move(handler), bare_value](const std::string& text) {
    return handler(text.empty() ? bare_value.value_or("") : text);
  };
  CLI::Option* option = parser_->add(names, help, call)->type_name(value_name);
  if (bare_value) option->type_size(0, 1);
}

std::optional<int> CommandLine::parse(const Arguments& arguments) {
  CLI::App& app = parser_->app;
  std::string problem;
  try {
    app.parse(Arguments(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::CallForHelp&) {
    std::fputs(app.help().c_str(), stdout);
    return kExitOk;
  } catch (const CLI::ParseError& error) {
    problem = error.what();
  }
  if (const Arguments extras = app.remaining(); !extras.empty()) {
    const std::string& word = extras.front();
    problem = word.starts_with('-')
                  ? fmt::format("there is no option {}{}", word,
                                suggestion(word.substr(0, word.find('=')), parser_->long_names()))
                  : fmt::format("unexpected argument '{}'", word);
  }
  if (problem.empty()) return std::nullopt;
  fmt::print(stderr, "varve: {}\n'{} --help' lists the options.\n", problem, app.get_name());
  return kExitBadInput;
}

int report_failure(const Error& error) {
  fmt::print(stderr, "varve: {}\n", error.message);
  switch (error.code) {
    case ErrorCode::invalid_input:
    case ErrorCode::not_found:
    case ErrorCode::unsupported:
    case ErrorCode::in_use:
      return kExitBadInput;
    default:
      return kExitCheckFailed;
  }
}

}  // namespace varve
