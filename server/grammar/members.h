// Which members an object or a call may have, and in which order, whatever their syntax.
#pragma once

#include <vector>

#include "server/grammar/builder.h"
#include "server/schema/document.h"

namespace varve::grammar {

struct Members {
  struct Named {
    State rule;
    bool is_required;
  };

  std::vector<Named> named;
  std::vector<State> others;  // rules, each for any number of members
  schema::Count count;
  State separator;        // a rule
  bool is_exact = false;  // no required one may be missed, even if that fixes their order
};

// Where the members' paths begin, and where they end if there was none, and if there were some.
struct MemberEnds {
  State from;
  State none;
  State some;
};

// The named ones come in their order, and then the others. Each member uses up one of the room,
// which the caller sets to the most that there may be.
void write_in_order(Builder& builder, const Members& members, MemberEnds ends);

// Keeping track of every set would take exponentially many states. So with more than `tracked`
// named members, optional ones may come again, and many required ones are only counted.
// The count is kept only if all are tracked and there are no others.
void write_in_any_order(Builder& builder, const Members& members, size_t tracked, MemberEnds ends);

}  // namespace varve::grammar
