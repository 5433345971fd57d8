// A template as a tree, and the parser that builds it.
#pragma once

#include "server/jinja/builtins.h"
#include "server/jinja/operators.h"

namespace varve::jinja {

// What each kind of node has as its children.
enum class Syntax : uint8_t {
  // Expressions
  constant,
  variable,
  attribute,    // the subject
  item,         // the subject, the key
  slice,        // the subject, start, stop, step
  call,         // the function, its arguments
  builtin,      // a filter or a test: the subject, its arguments
  list,         // the items
  tuple,        // the items
  dict,         // keys and values in turn
  conditional,  // the value, the condition, the other value
  any,          // a or b or c
  all,          // a and b and c
  negation,     // not a
  arithmetic,   // a + b - c: the operands, each with the operator before it
  comparison,   // a < b <= c: likewise
  capture,      // the output of a block, as a string: the block
  // Arguments, besides expressions
  named,         // the value
  spread,        // *list
  spread_named,  // **dict
  // Statements. An expression among them is printed.
  block,     // the statements
  branches,  // conditions and blocks in turn
  loop,      // the target, the items, the condition, the body, the else block
  assign,    // the target, which is a variable, a tuple or a namespace's attribute; the value
  macro,     // the body, then an `assign` for each parameter with its default
  leave_loop,
  next_item,
};

// A variable's index in Tree::names.
using Symbol = uint32_t;
inline constexpr Symbol kLoopSymbol = 0;

struct Node {
  Syntax syntax = Syntax::constant;
  std::vector<Node> children;
  Value value;        // a constant's; the name of an attribute, a builtin or a named argument
  Symbol symbol = 0;  // of a variable or a macro
  Builtin builtin = nullptr;  // null if varve does not have it
  Operator op = Operator::add;
  int line = 0;
  int height = 0;
};

struct Tree {
  explicit Tree(size_t source_bytes) : memory(source_bytes) {}

  Budget memory;  // of the constants, which are all strings or scalars
  Node root;
  std::vector<std::string> names;
  // jinja2 does not look a name up among the inputs if the top level starts by setting it.
  std::vector<bool> is_input;
};

// `line` follows the work, so that the caller can place a Failure.
std::unique_ptr<Tree> parse(std::string_view source, int& line);

}  // namespace varve::jinja
