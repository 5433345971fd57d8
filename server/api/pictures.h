#pragma once

#include "server/api/service.h"
#include "server/http/exchange.h"

// A request's pictures, from its conversation to its job.
namespace varve::api {

inline constexpr size_t kMaxPictures = 512;

// Gives each picture its number of tokens, and returns their files in order. One that the model
// cannot see becomes a note in the text. Runs off the server's thread.
Result<std::vector<pictures::File>> measure_pictures(std::vector<chat::Message>& messages,
                                                     std::optional<pictures::Scale> scale);

// Decodes those that are not cached, off the server's thread. `closed` if the client has gone.
Result<std::vector<supervisor::SharedPixels>> load_pixels(Service& service,
                                                          http::Exchange& exchange,
                                                          const std::string& owner,
                                                          std::span<const pictures::File> files);

}  // namespace varve::api
