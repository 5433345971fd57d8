#include "server/jinja/template.h"

#include "server/jinja/parser.h"
#include "server/jinja/printing.h"

namespace varve::jinja {
namespace {

// Of nodes within nodes, through macros too. Each takes a few hundred bytes of the stack.
constexpr int kMaxDepth = 600;
constexpr size_t kMaxSpreadArguments = 1024;

// The variables of one round of a loop, one call of a macro or one captured block. What is set in
// it ends with it. The top level is a null Scope.
struct Scope {
  Scope* outer = nullptr;  // where the loop or macro stands in the template
  std::vector<std::pair<Symbol, Value>> variables;
};

// The variable `loop`. As in jinja2, a loop's condition is tested on an item only when that item
// is needed, since the body may change what the condition reads.
class Loop final : public Object {
 public:
  Loop(std::span<const Value> items, std::function<bool(const Value&)> accepts)
      : untested_(items), accepts_(std::move(accepts)) {}

  // Null at the end.
  const Value* advance() { return find(++index_); }

  Value call(const Arguments& /*arguments*/) override { unsupported("a recursive loop"); }

  Value attribute(std::string_view name) override {
    if (name == "index0" || name == "index") return Value::integer(index_ + (name == "index"));
    if (name == "first") return Value::boolean(index_ == 0);
    if (name == "last") return Value::boolean(find(index_ + 1) == nullptr);
    if (name == "previtem" || name == "nextitem") {
      const Value* item = find(name == "previtem" ? index_ - 1 : index_ + 1);
      return item != nullptr ? *item : Value();
    }
    if (name == "length") return Value::integer(count());
    if (name == "revindex") return Value::integer(count() - index_);
    if (name == "revindex0") return Value::integer(count() - index_ - 1);
    if (name == "depth0" || name == "depth") return Value::integer(name == "depth");
    if (name == "cycle" || name == "changed") unsupported(fmt::format("loop.{}", name));
    return {};
  }

 private:
  const Value* find(int64_t index) {
    while (index >= std::ssize(accepted_) && !untested_.empty()) {
      const Value& item = untested_[0];
      untested_ = untested_.subspan(1);
      if (accepts_(item)) accepted_.push_back(&item);
    }
    return index >= 0 && index < std::ssize(accepted_) ? accepted_[index] : nullptr;
  }

  int64_t count() {
    find(INT64_MAX);
    return std::ssize(accepted_);
  }

  std::span<const Value> untested_;
  std::function<bool(const Value&)> accepts_;
  std::vector<const Value*> accepted_;
  int64_t index_ = -1;
};

class Interpreter {
 public:
  Interpreter(const Tree& tree, Budget& budget, int& line)
      : tree_(tree), budget_(budget), line_(line) {}

  Text run(const Dict& variables, int64_t unix_time_s) {
    globals_.resize(tree_.names.size());
    for (Symbol symbol = 0; symbol < globals_.size(); ++symbol) {
      if (!tree_.is_input[symbol]) continue;
      const Value* given = variables.find(tree_.names[symbol]);
      globals_[symbol] =
          given != nullptr ? *given : find_function(tree_.names[symbol], unix_time_s);
    }
    Text out(budget_);
    execute(tree_.root, nullptr, out);
    return out;
  }

 private:
  enum class Flow { go_on, leave_loop, next_item };

  // Pays for one node.
  class Step {
   public:
    explicit Step(Interpreter& interpreter) : depth_(interpreter.depth_) {
      interpreter.budget_.spend();
      if (++depth_ > kMaxDepth) fail("it recurses too deep");
    }
    ~Step() { --depth_; }

   private:
    int& depth_;
  };

  // Variables

  const Value& look_up(Symbol symbol, const Scope* scope) const {
    for (; scope != nullptr; scope = scope->outer) {
      for (const auto& [name, value] : scope->variables) {
        if (name == symbol) return value;
      }
    }
    return globals_[symbol];
  }

  void set(Symbol symbol, Value value, Scope* scope) {
    if (scope == nullptr) {
      globals_[symbol] = std::move(value);
      return;
    }
    for (auto& [name, old] : scope->variables) {
      if (name != symbol) continue;
      old = std::move(value);
      return;
    }
    scope->variables.emplace_back(symbol, std::move(value));
  }

  void assign(const Node& target, Value value, Scope* scope) {
    if (target.syntax == Syntax::variable) return set(target.symbol, std::move(value), scope);
    if (target.syntax == Syntax::attribute) {
      look_up(target.children[0].symbol, scope)
          .name_space()
          .set(target.value, storable(std::move(value)));
      return;
    }
    const Value parts = iterate(value, budget_);
    const std::span<const Value> items = parts.list().items();
    if (items.size() != target.children.size()) {
      fail("{} values are unpacked into {} names", items.size(), target.children.size());
    }
    budget_.spend(items.size());
    for (size_t i = 0; i < items.size(); ++i) assign(target.children[i], items[i], scope);
  }

  // Statements

  Flow execute(const Node& node, Scope* scope, Text& out) {
    const Step step(*this);
    line_ = node.line;
    const std::vector<Node>& children = node.children;
    switch (node.syntax) {
      case Syntax::block:
        for (const Node& child : children) {
          if (const Flow flow = execute(child, scope, out); flow != Flow::go_on) return flow;
        }
        break;
      case Syntax::branches:
        for (size_t i = 0; i < children.size(); i += 2) {
          if (evaluate(children[i], scope).is_true()) return execute(children[i + 1], scope, out);
        }
        break;
      case Syntax::loop:
        return run_loop(node, scope, out);
      case Syntax::assign:
        assign(children[0], evaluate(children[1], scope), scope);
        break;
      case Syntax::macro:
        define_macro(node, scope);
        break;
      case Syntax::leave_loop:
        return Flow::leave_loop;
      case Syntax::next_item:
        return Flow::next_item;
      default:
        print(evaluate(node, scope), out);
    }
    return Flow::go_on;
  }

  [[gnu::noinline]] Flow run_loop(const Node& node, Scope* scope, Text& out) {
    const Node& target = node.children[0];
    const Node& condition = node.children[2];
    const Value items = iterate(evaluate(node.children[1], scope), budget_);
    const auto loop = std::make_shared<Loop>(items.list().items(), [&](const Value& item) {
      Scope trial{scope};
      if (condition.syntax != Syntax::constant) assign(target, item, &trial);
      return evaluate(condition, &trial).is_true();
    });
    Scope round{scope};
    bool finished_a_round = false;
    while (const Value* item = loop->advance()) {
      round.variables.clear();
      set(kLoopSymbol, {loop}, &round);
      assign(target, *item, &round);
      const Flow flow = execute(node.children[3], &round, out);
      if (flow == Flow::leave_loop) break;
      // In jinja2, a round that ends in `break` or `continue` does not keep `else` from running.
      finished_a_round = finished_a_round || flow == Flow::go_on;
    }
    round.variables.clear();
    return finished_a_round ? Flow::go_on : execute(node.children[4], &round, out);
  }

  [[gnu::noinline]] void define_macro(const Node& macro, Scope* scope) {
    const auto call = [this, &macro, scope](const Arguments& arguments) {
      return call_macro(macro, scope, arguments);
    };
    set(macro.symbol, make_function(call), scope);
  }

  Value call_macro(const Node& macro, Scope* outer, const Arguments& arguments) {
    const std::span<const Node> parameters = std::span(macro.children).subspan(1);
    std::vector<std::string_view> names;
    names.reserve(parameters.size());
    for (const Node& parameter : parameters) {
      names.emplace_back(tree_.names[parameter.children[0].symbol]);
    }
    std::vector<const Value*> given(names.size());
    arguments.bind(names, given, 0);
    Scope scope{outer};
    for (size_t i = 0; i < given.size(); ++i) {
      set(parameters[i].children[0].symbol, given[i] != nullptr ? *given[i] : Value(), &scope);
    }
    const int caller_line = line_;
    Text out(budget_);
    for (size_t i = 0; i < given.size(); ++i) {
      if (given[i] == nullptr) execute(parameters[i], &scope, out);
    }
    execute(macro.children[0], &scope, out);
    line_ = caller_line;
    return out;
  }

  // Expressions. The rarer kinds are kept out of line, so that recursion takes little stack.

  Value evaluate(const Node& node, Scope* scope) {
    const Step step(*this);
    const std::vector<Node>& children = node.children;
    switch (node.syntax) {
      case Syntax::constant:
        return node.value;
      case Syntax::variable:
        return look_up(node.symbol, scope);
      case Syntax::attribute:
        return get_attribute(evaluate_defined(children[0], scope), node.value.bytes());
      case Syntax::item:
      case Syntax::slice:
        return evaluate_subscript(node, scope);
      case Syntax::call:
      case Syntax::builtin:
        return evaluate_call(node, scope);
      case Syntax::conditional:
        return evaluate(children[evaluate(children[1], scope).is_true() ? 0 : 2], scope);
      case Syntax::any:
      case Syntax::all:
        for (const Node& child : std::span(children).first(children.size() - 1)) {
          Value value = evaluate(child, scope);
          if (value.is_true() == (node.syntax == Syntax::any)) return value;
        }
        return evaluate(children.back(), scope);
      case Syntax::negation:
        return Value::boolean(!evaluate(children[0], scope).is_true());
      case Syntax::arithmetic:
      case Syntax::comparison:
        return evaluate_operators(node, scope);
      default:
        return evaluate_collection(node, scope);
    }
  }

  Value evaluate_defined(const Node& node, Scope* scope) {
    Value value = evaluate(node, scope);
    if (value.is(Kind::undefined)) fail_as_undefined(node);
    return value;
  }

  [[noreturn]] void fail_as_undefined(const Node& node) const {
    if (node.syntax == Syntax::variable) fail("'{:.100}' is undefined", tree_.names[node.symbol]);
    if (node.syntax == Syntax::attribute) fail("'{:.100}' is undefined", node.value.bytes());
    fail("a value is undefined");
  }

  [[gnu::noinline]] Value evaluate_subscript(const Node& node, Scope* scope) {
    const Value subject = evaluate_defined(node.children[0], scope);
    const Value key = evaluate(node.children[1], scope);
    if (node.syntax == Syntax::item) return get_item(subject, key, budget_);
    const Value stop = evaluate(node.children[2], scope);
    return get_slice(subject, key, stop, evaluate(node.children[3], scope), budget_);
  }

  [[gnu::noinline]] Value evaluate_operators(const Node& node, Scope* scope) {
    Value left = evaluate(node.children[0], scope);
    for (const Node& operand : std::span(node.children).subspan(1)) {
      Value right = evaluate(operand, scope);
      left = apply(operand.op, std::move(left), right, budget_);
      if (node.syntax == Syntax::arithmetic) continue;
      if (!left.is_true() || &operand == &node.children.back()) break;
      left = std::move(right);
    }
    return left;
  }

  [[gnu::noinline]] Value evaluate_call(const Node& node, Scope* scope) {
    const bool is_builtin = node.syntax == Syntax::builtin;
    const Value subject =
        is_builtin ? evaluate(node.children[0], scope) : evaluate_defined(node.children[0], scope);
    Arguments arguments{budget_};
    for (const Node& child : std::span(node.children).subspan(1)) {
      add_argument(child, scope, arguments);
    }
    if (!is_builtin) return subject.object().call(arguments);
    if (node.builtin == nullptr) {
      unsupported(fmt::format("the filter or test '{:.100}'", node.value.bytes()));
    }
    return node.builtin(subject, arguments);
  }

  [[gnu::noinline]] void add_argument(const Node& node, Scope* scope, Arguments& arguments) {
    if (node.syntax == Syntax::named) {
      arguments.named.push_back({node.value, evaluate(node.children[0], scope)});
    } else if (node.syntax == Syntax::spread || node.syntax == Syntax::spread_named) {
      const Value spread = evaluate(node.children[0], scope);
      const Value items = iterate(spread, budget_);
      const size_t count = arguments.positional.size() + arguments.named.size();
      if (count + items.list().items().size() > kMaxSpreadArguments) {
        unsupported("a call with this many arguments");
      }
      for (const Value& item : items.list().items()) {
        budget_.spend();
        if (node.syntax == Syntax::spread) {
          arguments.positional.push_back(item);
        } else {
          arguments.named.push_back({item, *spread.dict().find(item)});
        }
      }
    } else {
      arguments.positional.push_back(evaluate(node, scope));
    }
  }

  [[gnu::noinline]] Value evaluate_collection(const Node& node, Scope* scope) {
    if (node.syntax == Syntax::capture) {
      Scope inner{scope};
      Text out(budget_);
      execute(node.children[0], &inner, out);
      return out;
    }
    if (node.syntax == Syntax::dict) {
      Dict dict(budget_);
      for (size_t i = 0; i < node.children.size(); i += 2) {
        Value key = evaluate(node.children[i], scope);
        dict.set(std::move(key), evaluate(node.children[i + 1], scope));
      }
      return dict;
    }
    List items(budget_);
    for (const Node& child : node.children) items.add(evaluate(child, scope));
    return {std::move(items), node.syntax == Syntax::list ? Kind::list : Kind::tuple};
  }

  const Tree& tree_;
  Budget& budget_;
  int& line_;
  std::vector<Value> globals_;
  int depth_ = 0;
};

Error at_line(int line, const Error& error) { return error.within(fmt::format("line {}", line)); }

}  // namespace

Result<Template> Template::parse(std::string_view source) {
  if (source.size() > kMaxBytes) {
    return make_error(ErrorCode::unsupported, "it is longer than {} KiB", kMaxBytes >> 10);
  }
  int line = 1;
  auto tree = catch_failure([&] { return jinja::parse(source, line); });
  if (!tree.ok()) return at_line(line, tree.error());
  return Template(*std::move(tree));
}

Result<Text> Template::render(const Dict& variables, int64_t unix_time_s, Budget& budget) const {
  int line = 1;
  Result<Text> text =
      catch_failure([&] { return Interpreter(*tree_, budget, line).run(variables, unix_time_s); });
  if (!text.ok()) return at_line(line, text.error());
  return text;
}

}  // namespace varve::jinja
