#pragma once

#include <map>

#include "server/api/request_work.h"

// A request's pictures, from its conversation to the engine. One that cannot be read becomes a note
// to the model, since a client sends its history again and again and would be stuck on an error.
// Only a picture that a user has just added is refused.
namespace varve::api {

inline constexpr size_t kMaxPictures = 512;

// Why pictures could not be decoded, by their places among those of the request.
using DamagedPictures = std::map<size_t, Error>;

struct MeasuredPictures {
  std::vector<pictures::File> files;
  std::vector<size_t> places;  // one for each file
};

// Gives each picture its number of tokens, or replaces it by a note. Runs off the server's thread.
Result<MeasuredPictures> measure_pictures(std::vector<chat::Message>& messages,
                                          std::optional<pictures::Scale> scale,
                                          const DamagedPictures& damaged, Budget& budget);

// Decodes those that are not cached, off the server's thread. If it adds to `damaged`, the prompt
// has to be prepared again.
Result<std::vector<supervisor::SharedPixels>> load_pixels(Service& service, RequestWork& work,
                                                          const std::string& owner,
                                                          const MeasuredPictures& measured,
                                                          DamagedPictures& damaged);

}  // namespace varve::api
