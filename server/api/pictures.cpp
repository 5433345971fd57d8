#include "server/api/pictures.h"

#include <utility>

#include "server/api/request.h"
#include "server/api/turn.h"

namespace varve::api {
namespace {

// One can take some 400 MB.
constexpr int32_t kPicturesDecodedAtOnce = 4;

// An agent whose tool has read a picture would be stuck on an error.
void replace_by_notes(chat::Message& message) {
  std::string text;
  size_t done = 0;
  const auto keep_up_to = [&](size_t end) {
    if (end > done) append_part(text, std::string_view(message.text).substr(done, end - done));
    done = end;
  };
  for (const chat::Picture& picture : std::exchange(message.pictures, {})) {
    keep_up_to(picture.offset);
    append_part(text, "[a picture, which this model cannot see]");
  }
  keep_up_to(message.text.size());
  message.text = std::move(text);
}

Error about_picture(size_t index, const Error& error) {
  return make_error(error.code, "picture {} of the request {}", index + 1, error.message);
}

}  // namespace

Result<std::vector<pictures::File>> measure_pictures(std::vector<chat::Message>& messages,
                                                     std::optional<pictures::Scale> scale) {
  std::vector<pictures::File> files;
  for (chat::Message& message : messages) {
    const bool seen = message.role == chat::Role::user || message.role == chat::Role::tool;
    if (!message.pictures.empty() && !(scale && seen)) replace_by_notes(message);
    for (chat::Picture& picture : message.pictures) {
      if (files.size() == kMaxPictures) {
        return make_error(ErrorCode::invalid_input, "the request has more than {} pictures",
                          kMaxPictures);
      }
      Result<pictures::File> file = pictures::read_data_url(std::exchange(picture.url, {}), *scale);
      if (!file.ok()) return about_picture(files.size(), file.error());
      picture.tokens = static_cast<int32_t>(file->tokens.area());
      files.push_back(*std::move(file));
    }
  }
  return files;
}

Result<std::vector<supervisor::SharedPixels>> load_pixels(Service& service,
                                                          http::Exchange& exchange,
                                                          const std::string& owner,
                                                          std::span<const pictures::File> files) {
  std::vector<supervisor::SharedPixels> all;
  for (const pictures::File& file : files) {
    supervisor::SharedPixels pixels = service.pixels.find(owner, file);
    if (!pixels) {
      while (true) {
        if (exchange.client_gone()) return Error{ErrorCode::closed, "the client has gone"};
        if (service.decoding_pictures < kPicturesDecodedAtOnce) break;
        service.runtime.sleep(service.runtime.within(5ms, "other pictures to be decoded"));
      }
      const Turn turn(service.decoding_pictures);
      std::optional<Result<std::vector<uint8_t>>> decoded;
      service.runtime.offload("decoding a picture", [&] {
        decoded.emplace(pictures::decode(file, *service.picture_scale));
      });
      if (!decoded->ok()) return about_picture(all.size(), decoded->error());
      VARVE_ASSIGN(pixels, service.pixels.add(owner, file, **std::move(decoded)));
    }
    all.push_back(std::move(pixels));
  }
  return all;
}

}  // namespace varve::api
