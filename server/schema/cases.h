// Multiplies out a schema's choices and negations, one level of the value at a time. What is left
// is a list of cases, each a plain set of conditions that a grammar can follow.
#pragma once

#include "server/schema/negation.h"

namespace varve::schema {

// The values of these kinds that meet each node's own conditions. The nodes' choices, negations
// and parts have been dealt with.
struct Case {
  Kinds kinds = kAnyKind;
  Nodes nodes;
};

// A value fits if it is one of the constants, or falls under one of the cases.
struct Cases {
  std::vector<const Value*> constants;
  std::vector<Case> cases;
};

class CaseFinder {
 public:
  static constexpr size_t kMaxCases = 2048;  // for one value

  explicit CaseFinder(Document& document) : document_(document), negation_(document) {}

  // For a loose document it never fails: it passes over negations, and then choices, if it must.
  const Result<Cases>& cases_of(const Nodes& nodes);

 private:
  class Search;

  Document& document_;
  Negation negation_;
  std::map<Nodes, Result<Cases>> known_;
  int depth_ = 0;  // of the searches under way, and of their choices
};

}  // namespace varve::schema
