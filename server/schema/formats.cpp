#include "server/schema/formats.h"

#include <fmt/core.h>

namespace varve::schema {
namespace {

// RFC 3339, from the year 1 on.
std::string date_pattern() {
  const std::string_view fourth = "(0[48]|[2468][048]|[13579][26])";
  return fmt::format(
      "((?!0000)[0-9]{{4}}-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|"
      "(0[13578]|1[02])-31)|([0-9]{{2}}{0}|{0}00)-02-29)",
      fourth);
}

constexpr std::string_view kTimePattern =
    R"(([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](\.[0-9]{1,9})?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9]))";

// ISO 8601, with at least one unit, and one after a T.
constexpr std::string_view kDurationPattern =
    "P([0-9]{1,9}W|(?=.)([0-9]{1,9}Y)?([0-9]{1,9}M)?([0-9]{1,9}D)?"
    R"((T(?=.)([0-9]{1,9}H)?([0-9]{1,9}M)?([0-9]{1,9}(\.[0-9]{1,9})?S)?)?))";

constexpr std::string_view kIpv4Pattern =
    R"(((25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])(\.(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])){3}))";

// Eight groups, or fewer around a "::". The last two may be written as an IPv4 address.
std::string ipv6_pattern() {
  const std::string_view group = "[0-9A-Fa-f]{1,4}";
  std::string pattern = fmt::format("(({0}:){{6}}({0}:{0}|{1})", group, kIpv4Pattern);
  for (int before = 0; before <= 7; ++before) {
    pattern += before == 0 ? "|::" : fmt::format("|({}:){{{}}}:", group, before);
    if (before == 7) break;
    pattern += fmt::format("(({0}:){{0,{1}}}{0}", group, 6 - before);
    if (before <= 5) pattern += fmt::format("|({}:){{0,{}}}{}", group, 5 - before, kIpv4Pattern);
    pattern += ")?";
  }
  return pattern + ")";
}

constexpr std::string_view kLabelPattern = "[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?";

// RFC 3986. `more` are further characters that need no escape.
std::string uri_pattern(bool may_be_relative, std::string_view more) {
  const auto unit = [&](std::string_view also) {
    return fmt::format("([-A-Za-z0-9._~!$&'()*+,;={}{}]|%[0-9A-Fa-f]{{2}})", also, more);
  };
  const std::string rest = fmt::format("(/{}*)*", unit(":@"));
  const auto path = [&](std::string_view in_first_segment) {
    return fmt::format(R"((//({}*@)?(\[{}\]|{}*)(:[0-9]*)?{}|/({}+{})?|{}+{}|))", unit(":"),
                       ipv6_pattern(), unit(""), rest, unit(":@"), rest, unit(in_first_segment),
                       rest);
  };
  return fmt::format(R"(([A-Za-z][A-Za-z0-9+.-]*:{0}{1})(\?{2}*)?(#{2}*)?)", path(":@"),
                     may_be_relative ? "|" + path("@") : "", unit(":@/?"));
}

std::optional<Format> unanchored_format(std::string_view name, Reading reading) {
  const std::string pointer = "(/([^/~]|~[01])*)*";
  if (name == "date") return Format{date_pattern()};
  if (name == "time") return Format{std::string(kTimePattern)};
  if (name == "date-time") return Format{fmt::format("{}T{}", date_pattern(), kTimePattern)};
  if (name == "duration") return Format{std::string(kDurationPattern)};
  if (name == "uuid") return Format{"[0-9A-Fa-f]{8}(-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}"};
  if (name == "ipv4") return Format{std::string(kIpv4Pattern)};
  if (name == "ipv6") return Format{ipv6_pattern()};
  if (name == "hostname") return Format{fmt::format(R"({0}(\.{0})*)", kLabelPattern), true, 253};
  if (name == "idn-hostname") {
    return Format{R"([a-z0-9]{1,63}(\.[a-z0-9]{1,63})*)", false, 253};
  }
  if (name == "email" || name == "idn-email") {
    // Some validators want a dot in the domain.
    return Format{
        fmt::format(R"({0}(\.{0})*@{1}(\.{1}){2})", "[-A-Za-z0-9!#$%&'*+/=?^_`{|}~]+",
                    "[A-Za-z0-9]+(-+[A-Za-z0-9]+)*", reading == Reading::wide ? "*" : "+"),
        name == "email"};
  }
  if (name == "uri" || name == "uri-reference") return Format{uri_pattern(name != "uri", "")};
  if (name == "iri" || name == "iri-reference") {
    return Format{uri_pattern(name != "iri", R"(\u00A0-\uD7FF)"), false};
  }
  if (name == "uri-template") {
    return Format{
        R"(([!#$&(-;=?-\[\]_a-z~]|%[0-9A-Fa-f]{2}|\{[+#./;?&]?[A-Za-z0-9_]+\*?(,[A-Za-z0-9_]+\*?)*\})*)",
        false};
  }
  if (name == "json-pointer") return Format{pointer};
  if (name == "relative-json-pointer") return Format{"[0-9](#|" + pointer + ")", false};
  if (name == "regex") {
    const std::string_view atom =
        R"(([^\\^$*+?()\[\]{}|]|\\[-dDsSwW\\^$*+?.()\[\]{}|/]|\[\^?(a-z|A-Z|0-9|\\[dsw.]|[A-Za-z0-9_. ])+-?\]))";
    const std::string_view repeat = R"(([*+?]\??|\{[0-9]{1,3},?\})?)";
    return Format{fmt::format(R"(([|^$]|({0}|\((\?:)?([|^$]|{0}{1})*\)){1})*)", atom, repeat),
                  false};
  }
  return std::nullopt;
}

}  // namespace

std::optional<Format> find_format(std::string_view name, Reading reading) {
  std::optional<Format> format = unanchored_format(name, reading);
  if (format) format->pattern = "^(" + format->pattern + ")$";
  return format;
}

std::string_view outline_of_format(std::string_view name) {
  if (name == "date") return "^[0-9W-]+$";
  if (name == "time") return "^[0-9]+:";
  if (name == "date-time") return "^[0-9-]+[Tt ]";
  if (name == "duration") return "^[-+]?P";
  if (name == "uuid") return "^(urn:uuid:)?[0-9A-Fa-f{}-]{32}";
  if (name == "ipv4") return "^[0-9.]+$";
  if (name == "ipv6") return "^[0-9A-Fa-f]*:[0-9A-Fa-f]*:";
  if (name.ends_with("hostname")) return "^[^:/@]+$";
  if (name.ends_with("email")) return "@";
  if (name == "uri" || name == "iri") return "^[A-Za-z][A-Za-z0-9+.-]*:";
  return "";
}

}  // namespace varve::schema
