#include "server/jinja/parser.h"

#include <algorithm>
#include <charconv>

#include "server/jinja/lexer.h"

namespace varve::jinja {
namespace {

// Parsing, rendering and freeing the tree recurse.
constexpr int kMaxOpenBrackets = 48;
constexpr int kMaxHeight = 128;
// Scopes are searched one variable after another.
constexpr size_t kMaxNames = 2048;

struct Spelling {
  std::string_view text;
  Operator op;
  int level;  // higher binds tighter; 0 is a comparison
};

constexpr auto kOperators = std::to_array<Spelling>({
    {"==", Operator::equal, 0},
    {"!=", Operator::not_equal, 0},
    {"<", Operator::less, 0},
    {"<=", Operator::less_or_equal, 0},
    {">", Operator::greater, 0},
    {">=", Operator::greater_or_equal, 0},
    {"in", Operator::in, 0},
    {"+", Operator::add, 1},
    {"-", Operator::subtract, 1},
    {"~", Operator::concatenate, 2},
    {"*", Operator::multiply, 3},
    {"/", Operator::divide, 3},
    {"//", Operator::floor_divide, 3},
    {"%", Operator::modulo, 3},
    {"**", Operator::power, 4},
});
constexpr int kTightestLevel = 4;

// Recursive descent, with jinja2's grammar and precedence.
class Parser {
 public:
  Parser(std::string_view source, Tree& tree, int& line)
      : tokens_(tokenize(source, line)), tree_(tree), line_(line) {
    intern("loop");
  }

  Node parse_template() { return parse_block({}); }

 private:
  using Type = Token::Type;

  // Counts the parser's own recursion.
  struct Descent {
    explicit Descent(int& depth) : depth_(depth) {
      if (++depth_ > kMaxOpenBrackets) unsupported("nesting this deep");
    }
    ~Descent() { --depth_; }

   private:
    int& depth_;
  };

  // Tokens

  const Token& peek(size_t ahead = 0) const {
    return tokens_[std::min(next_ + ahead, tokens_.size() - 1)];
  }

  const Token& take() {
    const Token& token = peek();
    line_ = token.line;
    ++next_;
    return token;
  }

  bool at(std::string_view word, size_t ahead = 0) const {
    const Token& token = peek(ahead);
    return (token.type == Type::name || token.type == Type::symbol) && token.text == word;
  }

  bool skip(std::string_view word) { return at(word) && (take(), true); }

  [[noreturn]] void expected(std::string_view what) {
    const Token& token = take();
    if (token.type == Type::end_of_file) fail("{} is missing at the end", what);
    fail("{} is expected, not {:.40}", what,
         token.type == Type::end ? "the end of the tag" : "'" + token.text + "'");
  }

  void expect(std::string_view word) {
    if (!skip(word)) expected(fmt::format("'{}'", word));
  }

  const std::string& expect(Type type, std::string_view what) {
    if (peek().type != type) expected(what);
    return take().text;
  }

  void expect_end() { expect(Type::end, "the end of the tag"); }

  // Nodes

  static void adopt(Node& parent, Node child) {
    parent.height = std::max(parent.height, child.height + 1);
    if (parent.height > kMaxHeight) unsupported("nesting this deep");
    parent.children.push_back(std::move(child));
  }

  template <class... Children>
  Node make(Syntax syntax, Children... children) const {
    Node node{.syntax = syntax, .line = line_};
    (adopt(node, std::move(children)), ...);
    return node;
  }

  Node constant(Value value) const { return {.value = std::move(value), .line = line_}; }
  Value markup(std::string_view text) { return Value::string(tree_.memory, text, Origin::markup); }

  Symbol intern(const std::string& name) {
    const auto [place, is_new] = symbols_.emplace(name, tree_.names.size());
    if (is_new) tree_.names.push_back(name);
    if (tree_.names.size() > kMaxNames) unsupported("a template with this many variables");
    return place->second;
  }

  Node parse_variable() {
    Node node = make(Syntax::variable);
    node.symbol = intern(expect(Type::name, "a name"));
    return node;
  }

  // Statements

  // Up to the tag that starts with one of `endings`, whose name comes next.
  Node parse_block(std::initializer_list<std::string_view> endings) {
    const Descent descent(depth_);
    Node block = make(Syntax::block);
    while (peek().type != Type::end_of_file) {
      const Token& token = take();
      if (token.type == Type::text) {
        adopt(block, constant(markup(token.text)));
        continue;
      }
      if (token.type == Type::begin_tag &&
          std::ranges::any_of(endings, [&](std::string_view name) { return at(name); })) {
        return block;
      }
      adopt(block, token.type == Type::begin_print ? parse_tuple() : parse_statement());
      block.children.back().line = token.line;
      expect_end();
    }
    if (endings.size() > 0) expected(fmt::format("'{}'", *std::rbegin(endings)));
    return block;
  }

  Node parse_body(std::initializer_list<std::string_view> endings) {
    skip(":");
    expect_end();
    return parse_block(endings);
  }

  // A body out of which no `break` leads.
  Node parse_closed_body(std::string_view ending) {
    const bool was_in_loop = std::exchange(in_loop_, false);
    Node body = parse_body({ending});
    in_loop_ = was_in_loop;
    take();
    return body;
  }

  Node parse_statement() {
    const std::string& tag = expect(Type::name, "a tag's name");
    if (tag == "if") return parse_if();
    if (tag == "for") return parse_for();
    if (tag == "set") return parse_set();
    if (tag == "macro") return parse_macro();
    if (tag == "generation") return make(Syntax::capture, parse_closed_body("endgeneration"));
    if (tag == "filter") return parse_filtered_block(parse_filter(constant({})), "endfilter");
    if (tag != "break" && tag != "continue") unsupported(fmt::format("the tag '{:.40}'", tag));
    if (!in_loop_) fail("'{}' is outside a loop", tag);
    return make(tag == "break" ? Syntax::leave_loop : Syntax::next_item);
  }

  Node parse_if() {
    Node node = make(Syntax::branches);
    do {
      adopt(node, parse_tuple(/*with_condition=*/false));
      adopt(node, parse_body({"elif", "else", "endif"}));
    } while (skip("elif"));
    if (skip("else")) {
      adopt(node, constant(Value::boolean(true)));
      adopt(node, parse_body({"endif"}));
    }
    take();
    return node;
  }

  Node parse_for() {
    Node node = make(Syntax::loop, parse_target());
    expect("in");
    adopt(node, parse_tuple(/*with_condition=*/false));
    adopt(node, skip("if") ? parse_expression() : constant(Value::boolean(true)));
    if (at("recursive")) unsupported("a recursive loop");
    const bool was_in_loop = std::exchange(in_loop_, true);
    adopt(node, parse_body({"else", "endfor"}));
    in_loop_ = was_in_loop;
    adopt(node, skip("else") ? parse_body({"endfor"}) : make(Syntax::block));
    take();
    return node;
  }

  Node parse_target() {
    const Descent descent(depth_);
    Node tuple = make(Syntax::tuple);
    do {
      const bool bracketed = skip("(");
      adopt(tuple, bracketed ? parse_target() : parse_variable());
      if (bracketed) expect(")");
    } while (skip(","));
    return tuple.children.size() == 1 ? std::move(tuple.children[0]) : std::move(tuple);
  }

  Node parse_set() {
    Node target = parse_target();
    if (target.syntax == Syntax::variable && skip(".")) target = parse_attribute(std::move(target));
    return make(Syntax::assign, std::move(target),
                skip("=") ? parse_tuple() : parse_filtered_block(constant({}), "endset"));
  }

  // The filters stand before the block, so they start with a placeholder for their subject.
  Node parse_filtered_block(Node filtered, std::string_view ending) {
    while (skip("|")) filtered = parse_filter(std::move(filtered));
    Node body = make(Syntax::capture, parse_closed_body(ending));
    Node* subject = &filtered;
    for (; subject->syntax == Syntax::builtin; subject = subject->children.data()) {
      subject->height += body.height;
    }
    *subject = std::move(body);
    return filtered;
  }

  Node parse_macro() {
    const Symbol name = parse_variable().symbol;
    std::vector<Node> parameters;
    expect("(");
    parse_items(")", [&] {
      Node variable = parse_variable();
      parameters.push_back(
          make(Syntax::assign, std::move(variable), skip("=") ? parse_expression() : constant({})));
    });
    const bool was_in_macro = std::exchange(in_macro_, true);
    Node node = make(Syntax::macro, parse_closed_body("endmacro"));
    in_macro_ = was_in_macro;
    node.symbol = name;
    for (Node& parameter : parameters) adopt(node, std::move(parameter));
    return node;
  }

  // Expressions, from the loosest binding to the tightest

  template <class ParseItem>
  void parse_items(std::string_view closing, const ParseItem& parse_item) {
    while (!skip(closing)) {
      parse_item();
      if (!at(closing)) expect(",");
    }
  }

  // One expression, or several with commas.
  Node parse_tuple(bool with_condition = true) {
    Node tuple = make(Syntax::tuple);
    do {
      if (!tuple.children.empty() && (peek().type == Type::end || at(")"))) break;
      Node item = with_condition ? parse_expression() : parse_logic(Syntax::any);
      if (tuple.children.empty() && !at(",")) return item;
      adopt(tuple, std::move(item));
    } while (skip(","));
    return tuple;
  }

  Node parse_expression() {
    const Descent descent(depth_);
    Node node = parse_logic(Syntax::any);
    while (skip("if")) {
      node = make(Syntax::conditional, std::move(node), parse_logic(Syntax::any));
      adopt(node, skip("else") ? parse_expression() : constant({}));
    }
    return node;
  }

  Node parse_logic(Syntax syntax) {
    Node node = make(syntax);
    do {
      adopt(node, syntax == Syntax::any ? parse_logic(Syntax::all) : parse_not());
    } while (skip(syntax == Syntax::any ? "or" : "and"));
    return node.children.size() == 1 ? std::move(node.children[0]) : std::move(node);
  }

  Node parse_not() {
    if (!skip("not")) return parse_operators(0);
    const Descent descent(depth_);
    return make(Syntax::negation, parse_not());
  }

  std::optional<Operator> skip_operator(int level) {
    if (level == 0 && at("in", 1) && skip("not") && skip("in")) return Operator::not_in;
    for (const Spelling& spelling : kOperators) {
      if (spelling.level == level && skip(spelling.text)) return spelling.op;
    }
    return std::nullopt;
  }

  Node parse_operators(int level) {
    Node node = make(level == 0 ? Syntax::comparison : Syntax::arithmetic);
    for (std::optional op = Operator::add; op; op = skip_operator(level)) {
      adopt(node, level == kTightestLevel ? parse_filtered() : parse_operators(level + 1));
      node.children.back().op = *op;
    }
    return node.children.size() == 1 ? std::move(node.children[0]) : std::move(node);
  }

  Node parse_filtered() {
    for (Node node = parse_signed();;) {
      if (skip("|")) {
        node = parse_filter(std::move(node));
      } else if (skip("is")) {
        node = parse_test(std::move(node));
      } else if (skip("(")) {
        node = parse_arguments(make(Syntax::call, std::move(node)));
      } else {
        return node;
      }
    }
  }

  Node parse_signed() {
    if (!at("-") && !at("+")) return parse_postfix(parse_primary());
    const Descent descent(depth_);
    Node sign = constant(Value::integer(take().text == "-" ? -1 : 1));
    Node operand = parse_signed();
    operand.op = Operator::multiply;
    return make(Syntax::arithmetic, std::move(sign), std::move(operand));
  }

  Node parse_builtin(Node subject, Builtin (*lookup)(std::string_view)) {
    Node node = make(Syntax::builtin, std::move(subject));
    node.value = markup(expect(Type::name, "a name"));
    node.builtin = lookup(node.value.bytes());
    return node;
  }

  Node parse_filter(Node subject) {
    Node node = parse_builtin(std::move(subject), find_filter);
    return skip("(") ? parse_arguments(std::move(node)) : std::move(node);
  }

  Node parse_test(Node subject) {
    const bool negated = skip("not");
    Node node = parse_builtin(std::move(subject), find_test);
    const Type next = peek().type;
    if (skip("(")) {
      node = parse_arguments(std::move(node));
    } else if (next == Type::string || next == Type::number || at("[") || at("{") ||
               (next == Type::name && !at("else") && !at("or") && !at("and"))) {
      adopt(node, parse_postfix(parse_primary()));
    }
    return negated ? make(Syntax::negation, std::move(node)) : std::move(node);
  }

  Node parse_arguments(Node call) {
    parse_items(")", [&] {
      if (at("*") || at("**")) {
        const Syntax syntax = take().text == "*" ? Syntax::spread : Syntax::spread_named;
        adopt(call, make(syntax, parse_expression()));
      } else if (peek().type == Type::name && at("=", 1)) {
        Value name = markup(take().text);
        take();
        adopt(call, make(Syntax::named, parse_expression()));
        call.children.back().value = std::move(name);
      } else {
        adopt(call, parse_expression());
      }
    });
    return call;
  }

  Node parse_postfix(Node node) {
    for (;;) {
      if (skip(".")) {
        node = peek().type == Type::number ? make(Syntax::item, std::move(node), parse_number())
                                           : parse_attribute(std::move(node));
      } else if (skip("[")) {
        node = parse_subscript(std::move(node));
      } else if (skip("(")) {
        node = parse_arguments(make(Syntax::call, std::move(node)));
      } else {
        return node;
      }
    }
  }

  Node parse_attribute(Node subject) {
    Node node = make(Syntax::attribute, std::move(subject));
    node.value = markup(expect(Type::name, "a name"));
    return node;
  }

  Node parse_subscript(Node subject) {
    const auto parse_bound = [&] {
      return at(":") || at("]") ? constant(Value::none()) : parse_expression();
    };
    Node node = make(Syntax::item, std::move(subject), parse_bound());
    if (skip(":")) {
      node.syntax = Syntax::slice;
      adopt(node, parse_bound());
      adopt(node, skip(":") ? parse_bound() : constant(Value::none()));
    }
    expect("]");
    return node;
  }

  Node parse_number() {
    const std::string& digits = take().text;
    const auto read = [&](auto number) {
      if (std::from_chars(digits.data(), digits.data() + digits.size(), number).ec != std::errc()) {
        unsupported("a number of that size");
      }
      return number;
    };
    const bool whole = digits.find_first_of(".eE") == std::string::npos;
    return constant(whole ? Value::integer(read(int64_t{})) : Value::real(read(0.0)));
  }

  Node parse_name() {
    if (skip("true") || skip("True")) return constant(Value::boolean(true));
    if (skip("false") || skip("False")) return constant(Value::boolean(false));
    if (skip("none") || skip("None")) return constant(Value::none());
    if (at("self") || (in_macro_ && (at("varargs") || at("kwargs") || at("caller")))) {
      unsupported(fmt::format("the variable '{}'", take().text));
    }
    return parse_variable();
  }

  Node parse_primary() {
    if (peek().type == Type::name) return parse_name();
    if (peek().type == Type::number) return parse_number();
    if (peek().type == Type::string) {
      std::string text;
      while (peek().type == Type::string) text += take().text;
      return constant(markup(text));
    }
    Node node = make(Syntax::tuple);
    if (skip("(")) {
      if (!at(")")) node = parse_tuple();
      expect(")");
    } else if (skip("[")) {
      node.syntax = Syntax::list;
      parse_items("]", [&] { adopt(node, parse_expression()); });
    } else if (skip("{")) {
      node.syntax = Syntax::dict;
      parse_items("}", [&] {
        adopt(node, parse_expression());
        expect(":");
        adopt(node, parse_expression());
      });
    } else {
      expected("a value");
    }
    return node;
  }

  std::vector<Token> tokens_;
  Tree& tree_;
  int& line_;
  size_t next_ = 0;
  std::map<std::string, Symbol> symbols_;
  int depth_ = 0;
  bool in_loop_ = false;
  bool in_macro_ = false;
};

// Notes for each name whether the top level's first use of it sets it, outside any `if`. Loops,
// macros and captured blocks have scopes of their own, and do not count.
void find_first_uses(const Node& node, bool is_certain, bool is_target,
                     std::map<Symbol, bool>& is_set_first) {
  if (node.syntax == Syntax::variable || node.syntax == Syntax::macro) {
    is_set_first.emplace(node.symbol, is_certain && (is_target || node.syntax == Syntax::macro));
  } else if (node.syntax == Syntax::loop || node.syntax == Syntax::assign) {
    find_first_uses(node.children[1], is_certain, false, is_set_first);
    if (node.syntax == Syntax::loop) return;
    find_first_uses(node.children[0], is_certain, true, is_set_first);
  } else if (node.syntax != Syntax::capture) {
    for (const Node& child : node.children) {
      find_first_uses(child, is_certain && node.syntax != Syntax::branches,
                      is_target && node.syntax == Syntax::tuple, is_set_first);
    }
  }
}

}  // namespace

std::unique_ptr<Tree> parse(std::string_view source, int& line) {
  auto tree = std::make_unique<Tree>(source.size());
  tree->root = Parser(source, *tree, line).parse_template();
  std::map<Symbol, bool> is_set_first;
  find_first_uses(tree->root, true, false, is_set_first);
  tree->is_input.assign(tree->names.size(), true);
  for (const auto& [symbol, is_set] : is_set_first) tree->is_input[symbol] = !is_set;
  return tree;
}

}  // namespace varve::jinja
