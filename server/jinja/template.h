// An interpreter for the Jinja that chat templates are written in. It follows jinja2 as
// transformers sets it up, and fails by name on whatever it cannot do in the same way.
//
// lexer.h and parser.h make a tree once, which a Template owns, and template.cpp walks it for each
// request, within that request's Budget. Strings remember which of their bytes came from the
// template (text.h), so that a user's text cannot become a control token.
#pragma once

#include <memory>
#include <string_view>

#include "server/jinja/value.h"

namespace varve::jinja {

struct Tree;

// Immutable, so any thread may use it. Errors start with the template's line.
class Template {
 public:
  static constexpr size_t kMaxBytes = 512 << 10;

  static Result<Template> parse(std::string_view source);

  // The template's own text is markup, and the variables' text keeps its origin. The result must
  // not outlive `budget`, with which the variables were made too.
  Result<Text> render(const Dict& variables, int64_t unix_time_s, Budget& budget) const;

 private:
  explicit Template(std::shared_ptr<const Tree> tree) : tree_(std::move(tree)) {}

  std::shared_ptr<const Tree> tree_;
};

}  // namespace varve::jinja
