#include "server/api/signatures.h"

#include <boost/algorithm/hex.hpp>

#include "engine/protocol/text.h"

namespace varve::api {
namespace {

constexpr std::string_view kSignatureStart = "dmFydmU=";

}  // namespace

std::string thinking_signature(std::string_view omitted) {
  std::string signature(kSignatureStart);
  boost::algorithm::hex(omitted.begin(), omitted.end(), std::back_inserter(signature));
  return signature;
}

std::string omitted_thinking(std::string_view signature) {
  if (!signature.starts_with(kSignatureStart)) return "";
  const std::string digits(signature.substr(kSignatureStart.size()));
  const bool is_hex =
      digits.size() % 2 == 0 && digits.find_first_not_of("0123456789ABCDEF") == std::string::npos;
  return is_hex ? repair_utf8(boost::algorithm::unhex(digits)) : "";
}

}  // namespace varve::api
