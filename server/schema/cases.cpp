#include "server/schema/cases.h"

#include <algorithm>

#include "server/schema/validate.h"

namespace varve::schema {

// A depth-first search through the choices, and then through the ways to fail each negated schema.
class CaseFinder::Search {
 public:
  enum class Extent { all, no_negations, no_choices };

  Search(CaseFinder& finder, const Nodes& nodes, Extent extent)
      : finder_(finder), document_(finder.document_), nodes_(nodes), extent_(extent) {}

  Result<Cases> run() {
    if (Path path; add(path, nodes_)) go_on(std::move(path));
    if (document_.budget().spent()) give_up();
    VARVE_TRY(status_);
    return std::move(found_);
  }

 private:
  static constexpr int kMaxDepth = 200;

  // A case in the making.
  struct Path : Case {
    const Node* enumeration = nullptr;
    std::vector<const Choice*> choices;  // still to make
    Nodes negated;                       // still to fail
    Nodes rivals;                        // the same, for the other branches of a oneOf
  };

  void give_up() {
    if (!status_.ok()) return;
    status_ =
        make_error(ErrorCode::invalid_input, "it is too large: its choices make too many cases");
  }

  bool work(size_t steps) {
    if (!document_.budget().work(steps)) give_up();
    return status_.ok();
  }

  // With all their parts, in the order in which they are written. False if no value is left.
  bool add(Path& path, const Nodes& nodes) {
    for (Nodes open(nodes.rbegin(), nodes.rend()); !open.empty() && path.kinds != 0;) {
      const Node* node = open.back();
      open.pop_back();
      if (!work(1 + path.nodes.size() / 8 + node->all_of.size() + node->choices.size() +
                node->none_of.size())) {
        return false;
      }
      if (std::ranges::find(path.nodes, node) != path.nodes.end()) continue;
      path.nodes.push_back(node);
      path.kinds &= node->kinds;
      if (path.enumeration == nullptr && node->enumeration != nullptr) path.enumeration = node;
      for (const Choice& choice : node->choices) path.choices.push_back(&choice);
      path.negated.insert(path.negated.end(), node->none_of.begin(), node->none_of.end());
      open.insert(open.end(), node->all_of.rbegin(), node->all_of.rend());
    }
    return path.kinds != 0;
  }

  std::optional<Path> extended(const Path& path, const Node* node) {
    if ((path.kinds & node->kinds) == 0 || !work(4 + (path.nodes.size() + path.choices.size() +
                                                      path.negated.size() + path.rivals.size()) /
                                                         4)) {
      return std::nullopt;
    }
    Path next = path;
    return add(next, {node}) ? std::optional(std::move(next)) : std::nullopt;
  }

  void go_on(Path path) {
    if (extent_ != Extent::all) path.negated = path.rivals = {};
    if (extent_ == Extent::no_choices) path.choices.clear();
    for (const Node* node : path.nodes) {
      if (node->problem.keyword == nullptr || document_.is_loose() || !status_.ok()) continue;
      status_ = document_.error_at(*node->problem.keyword, node->problem.why);
    }
    if (++finder_.depth_ > kMaxDepth) give_up();
    if (status_.ok()) take_next_step(std::move(path));
    --finder_.depth_;
  }

  void take_next_step(Path path) {
    if (path.enumeration != nullptr) return add_constants(*path.enumeration);
    if (!path.choices.empty()) return choose(std::move(path));
    if (path.negated.empty() && path.rivals.empty()) return add_case(std::move(path));
    const Kinds all = path.kinds;
    for (const Kinds type : {kObject, kArray, kString, kNumber, kTrue, kFalse, kNull}) {
      path.kinds = all & type;
      if (path.kinds != 0) fail_negated(path);
    }
  }

  // The validator has the last word on these, so the rest of the search is not needed.
  void add_constants(const Node& enumeration) {
    if (!enumerations_.insert(&enumeration).second) return;
    for (const auto& [text, value] : enumeration.constants) {
      if (!work(2)) return;
      if (tried_.insert(text).second && fits(*value, nodes_, document_, document_.is_loose())) {
        document_.budget().keep(8);
        found_.constants.push_back(value);
      }
    }
  }

  void add_case(Case one) {
    document_.budget().keep(sizeof one + 8 * one.nodes.size());
    found_.cases.push_back(std::move(one));
    if (found_.cases.size() > kMaxCases) give_up();
  }

  void choose(Path path) {
    const Choice& choice = *path.choices.back();
    path.choices.pop_back();
    for (const Node* const& option : choice.options) {
      std::optional<Path> next = extended(path, option);
      if (!next) continue;
      if (choice.is_exclusive && next->enumeration == nullptr && work(choice.options.size())) {
        for (const Node* const& other : choice.options) {
          if (&other != &option) next->rivals.push_back(other);
        }
      }
      go_on(*std::move(next));
    }
  }

  // `path` has one type.
  void fail_negated(Path path) {
    while (!(path.negated.empty() && path.rivals.empty()) && work(1)) {
      const bool is_rival = path.negated.empty();
      Nodes& left = is_rival ? path.rivals : path.negated;
      const Node* negated = left.back();
      left.pop_back();
      if (fails_anyway(path, negated)) continue;
      Nodes ways = finder_.negation_.ways_to_fail(negated);
      if (!work(ways.size())) return;
      if (path.kinds == kObject) add_undeclared_members(path, *negated, ways);
      std::erase_if(ways, [&](const Node* way) { return contradicts(path, *way); });
      // A member that the case does not declare is written only if nothing else will do.
      const auto is_foreign = [&](const Node* way) {
        return way->required.size() == 1 && way->declared.empty() && is_closed(path) &&
               !names(path, *way->required.begin());
      };
      if (!std::ranges::all_of(ways, is_foreign)) {
        std::erase_if(ways, is_foreign);
      } else if (is_rival && document_.is_loose()) {
        continue;  // this oneOf was meant as an anyOf
      }
      for (const Node* way : ways) {
        if (std::optional<Path> next = extended(path, way)) go_on(*std::move(next));
      }
      return;
    }
    add_case(std::move(path));
  }

  // The case's own members that `negated` does not declare can fail its additionalProperties.
  void add_undeclared_members(const Path& path, const Node& negated, Nodes& ways) {
    if (negated.other_properties == nullptr) return;
    for (const Node* node : path.nodes) {
      for (const std::string_view name : node->declared) {
        Nodes schemas;
        if (work(1) && add_member_schemas(negated, name, document_, schemas) &&
            !negated.properties.contains(name) && schemas == Nodes{negated.other_properties}) {
          ways.push_back(finder_.negation_.with_failing(name, negated.other_properties));
        }
      }
    }
  }

  bool any_node(const Path& path, const auto& holds) {
    work(1 + path.nodes.size());
    return std::ranges::any_of(path.nodes, [&](const Node* node) { return holds(*node); });
  }
  bool needs(const Path& path, std::string_view name) {
    return any_node(path, [&](const Node& node) { return node.required.contains(name); });
  }
  bool names(const Path& path, std::string_view name) {
    return needs(path, name) ||
           any_node(path, [&](const Node& node) { return node.properties.contains(name); });
  }
  // Whether only the members that it names are written.
  bool is_closed(const Path& path) {
    return any_node(path, [](const Node& node) { return !node.declared.empty(); }) &&
           !any_node(path, [&](const Node& node) {
             return !node.pattern_properties.empty() ||
                    (node.other_properties != nullptr && node.other_properties->kinds != 0);
           });
  }
  Nodes member(const Path& path, std::string_view name) {
    Nodes schemas;
    work(1 + path.nodes.size());
    for (const Node* node : path.nodes) add_member_schemas(*node, name, document_, schemas);
    return schemas;
  }

  // True only if it is certain.
  bool are_disjoint(const Nodes& one, const Nodes& other) {
    Path both;
    if (!add(both, one) || !add(both, other)) return true;
    return both.enumeration != nullptr &&
           std::ranges::none_of(both.enumeration->constants, [&](const auto& constant) {
             return fits(*constant.second, both.nodes, document_, true);
           });
  }

  // False only if it is certain.
  bool may_write(const Path& path, const Value& object) {
    const auto misses = [&](const Node& node) {
      work(node.required.size() * object.items.size());
      return std::ranges::any_of(node.required, [&](std::string_view name) {
        return status_.ok() && object.find(name) == nullptr;
      });
    };
    return object.is(kObject) && !any_node(path, misses) &&
           std::ranges::all_of(object.items, [&](const Value& item) {
             return !status_.ok() || fits(item, member(path, item.key), document_, true);
           });
  }

  // Most branches of a oneOf differ in their type, or in a member that tells them apart. Without
  // this, the cases would multiply with each branch. It may rule out a member of `path`.
  bool fails_anyway(Path& path, const Node* negated) {
    Path other;
    other.kinds = path.kinds;
    if (!add(other, {negated})) return true;
    if (path.kinds != kObject) return false;
    if (other.enumeration != nullptr &&
        std::ranges::none_of(other.enumeration->constants, [&](const auto& constant) {
          return may_write(path, *constant.second);
        })) {
      return true;
    }
    for (const Path* side : {&path, &other}) {
      for (const Node* node : side->nodes) {
        for (const std::string_view name : node->required) {
          if (are_disjoint(member(path, name), member(other, name))) return true;
        }
      }
    }
    if (!is_closed(path)) return false;
    for (const Node* node : other.nodes) {
      for (const std::string_view name : node->required) {
        if (names(path, name)) continue;
        path.nodes.push_back(finder_.negation_.without(name));
        return true;
      }
    }
    return false;
  }

  // Whether `way` plainly leaves no value.
  bool contradicts(const Path& path, const Node& way) {
    if ((path.kinds & way.kinds) == 0) return true;
    if (path.kinds != kObject || way.properties.size() != 1) return false;
    const auto [name, schema] = *way.properties.begin();
    if (!way.required.contains(name) && !needs(path, name)) return false;
    Nodes schemas = member(path, name);
    schemas.push_back(schema);
    const Result<Cases>& left = finder_.cases_of(schemas);
    return left.ok() && left->constants.empty() && left->cases.empty();
  }

  CaseFinder& finder_;
  Document& document_;
  const Nodes& nodes_;
  Extent extent_;
  Status status_;
  Cases found_;
  std::set<const Node*> enumerations_;
  std::set<std::string_view> tried_;  // constants
};

const Result<Cases>& CaseFinder::cases_of(const Nodes& nodes) {
  using Extent = Search::Extent;
  // A search that comes upon itself takes this for the result, and so rules nothing out.
  const auto [entry, is_new] = known_.try_emplace(nodes, Cases{.cases = {{}}});
  if (!is_new) return entry->second;
  document_.budget().keep(200 + 8 * nodes.size());
  Result<Cases> found = Search(*this, entry->first, Extent::all).run();
  for (const Extent extent : {Extent::no_negations, Extent::no_choices}) {
    if (document_.is_loose() && !found.ok()) found = Search(*this, entry->first, extent).run();
  }
  if (found.ok() || !document_.is_loose()) entry->second = std::move(found);
  return entry->second;
}

}  // namespace varve::schema
