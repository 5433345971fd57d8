// Runs the work that a request needs before it reaches the engine: off the thread that serves, in
// its turn, under one budget, and only while its client is there.
#pragma once

#include "engine/seam/budget.h"
#include "server/api/service.h"
#include "server/http/exchange.h"

namespace varve::api {

// Besides the work's own errors, these give `closed` if the client has gone, `overloaded` if the
// turn does not come, and `invalid_input` if the budget runs out.
class RequestWork {
 public:
  using Work = std::function<Status(Budget&)>;

  // The exchange's body has been read.
  RequestWork(Service& service, http::Exchange& exchange);

  // For work whose cost follows the body's size: parsing, the template, tokenizing.
  Status read(std::string_view what, const Work& work);
  // The same for work without a template, of which a small body is done at once, on this thread.
  Status read_plain(std::string_view what, const Work& work);
  // For work that a few bytes can make long: schemas and pictures. Plain requests never wait for
  // it.
  Status expand(std::string_view what, uint64_t most_bytes, const Work& work);

 private:
  Status run_in_turn(WorkQueue& queue, uint64_t bytes, std::string_view what, const Work& work);
  Status run(std::string_view what, const Work& work);
  Status attempt(const Work& work);

  Service& service_;
  http::Exchange& exchange_;
  Budget budget_;
};

// Answers with an error of such work, and logs it.
void refuse(Service& service, http::Exchange& exchange, const Error& cause);

}  // namespace varve::api
