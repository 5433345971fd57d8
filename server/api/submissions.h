// What the engine is asked for each of a request's answers.
#pragma once

#include "server/api/generation.h"

namespace varve::api {

// The answers to one prompt lie side by side, and differ only in their seeds.
class Submissions {
 public:
  // It refers to `prepared`, but not to its pictures.
  Submissions(Service& service, const PreparedRequest& prepared);

  size_t size() const { return prepared_.prompts.size() * prepared_.request.choices; }
  wire::Submit operator[](size_t index) const;

 private:
  const Service& service_;
  const PreparedRequest& prepared_;
  std::vector<wire::Picture> pictures_;
  uint64_t seed_;
  uint64_t cache_nonce_;
};

}  // namespace varve::api
