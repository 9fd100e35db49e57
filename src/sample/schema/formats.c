/* String formats, as patterns. Each allows the ordinary spellings, on which validators agree. */
#include "sample/schema/compiler.h"

// clang-format off
#define LEAP_YEAR "(\\d\\d(0[48]|[2468][048]|[13579][26])|(0[48]|[2468][048]|[13579][26])00)"
#define YEAR "([1-9]\\d{3}|0[1-9]\\d\\d|00[1-9]\\d|000[1-9])"
#define DAY "((0[1-9]|1[0-2])-(0[1-9]|1\\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
#define DATE "(" YEAR "-" DAY "|" LEAP_YEAR "-02-29)"
#define MINUTE "([01]\\d|2[0-3]):[0-5]\\d"
#define SECOND ":[0-5]\\d(\\.\\d{1,9})?"
#define ZONE "(Z|[+-]" MINUTE ")"
#define SHORT_TIME MINUTE "(" SECOND ")?" ZONE "?"
#define CLOCK "T(\\d+H(\\d+M(\\d+S)?)?|\\d+M(\\d+S)?|\\d+S)"

#define UUID(version, variant) \
    "^" HEX "{8}-" HEX "{4}-" version HEX "{3}-" variant HEX "{3}-" HEX "{12}$"
#define VARIANT "[89abAB]"
#define BASE64 "^([a-zA-Z\\d+/]{4})*([a-zA-Z\\d+/]([AQgw]=|[a-zA-Z\\d+/][AEIMQUYcgkosw048])=)?$"

#define OCTET "(25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)"
#define IPV4 "(" OCTET "\\.){3}" OCTET
#define WORD HEX "{1,4}"
#define WORDS(more) "(" WORD "(:" WORD "){0," #more "})?"
#define GAP(before, after) "|" WORDS(before) "::" WORDS(after)
#define IPV6 \
    "(" WORD "(:" WORD "){7}|::(ffff:)?" IPV4 "|::" WORDS(6) "|" WORDS(6) "::" \
    GAP(0, 5) GAP(1, 4) GAP(2, 3) GAP(3, 2) GAP(4, 1) GAP(5, 0) ")"

#define LABEL "[a-zA-Z\\d]([a-zA-Z\\d-]{0,61}[a-zA-Z\\d])?"
#define PLAIN_LABEL "(?![^.][^.]--)" LABEL /* IDNA reserves the others. */
#define ATOM(wide) "[\\w!#$%&'*+/=?^`{|}~" wide "-]+"
#define EMAIL(wide) \
    "^(?=.{1,254}$)(?=[^@]{1,64}@)" ATOM(wide) "(\\." ATOM(wide) ")*" \
    "@(" PLAIN_LABEL "\\.)+[a-zA-Z]{2,24}$"

#define WIDE "\\xc0-\\u1fff\\u3041-\\ud7a3" /* Scripts, without spaces and marks of direction. */
#define PART(more) "([\\w.~!$&'()*+,;=" more "-]|%" HEX HEX ")"
#define PATH(wide) "(/" PART(":@/" wide) "*)?"
#define QUERY(wide) "(\\?" PART(":@/?" wide) "*)?(#" PART(":@/?" wide) "*)?"
#define SCHEME "[a-zA-Z][a-zA-Z\\d+.-]{0,31}"
#define PORT "(\\d{1,4}|[1-5]\\d{4}|6[0-4]\\d{3}|65[0-4]\\d\\d|655[0-2]\\d|6553[0-5])"
#define HOST(wide) "(([\\w" wide "-]+\\.)*[a-zA-Z" wide "][\\w" wide "-]*|" IPV4 "|\\[" IPV6 "\\])"
#define AUTHORITY(wide) "//(" PART(":" wide) "+@)?" HOST(wide) "(:" PORT ")?"
#define ABSOLUTE(wide) \
    "(" SCHEME ":(" AUTHORITY(wide) "|" PART(":@" wide) "+)" PATH(wide) \
    "|file:///" PART(":@/" wide) "*)"
#define RELATIVE(wide) \
    "((" AUTHORITY(wide) "|(" PART("@" wide) "|/" PART(":@" wide) ")+)" PATH(wide) "|/?)"
#define URI(wide) ABSOLUTE(wide) QUERY(wide)
#define REFERENCE(wide) "(" ABSOLUTE(wide) "|" RELATIVE(wide) ")" QUERY(wide)
#define VARIABLE "\\w+(\\.\\w+)*(:[1-9]\\d{0,2}|\\*)?"
#define POINTER "(/([^~]|~[01])*)?"

#define ESCAPE "\\\\[dDwWsSnrt\\\\^$.|?*+()[\\]{}/]"
#define SPAN "a-[a-z]|[a-z]-z|A-[A-Z]|[A-Z]-Z|[01]-[1-9]|\\d-9"
#define CLASS "\\[\\^?(?!\\^)(" ESCAPE "|" SPAN "|[^\\\\[\\]-])+-?\\]"
#define REPEATED(atom) "(" atom ")([*+?]\\??|\\{(\\d\\d?,?|\\d,[1-9]\\d|[01],[1-9])\\})?"
#define TERMS(group) "([$^|]|\\\\b|" REPEATED("[^\\\\^$|?*+()[\\]{}]|" ESCAPE "|" CLASS group) ")*"
#define GROUP(terms) "|\\((\\?[:=!])?" terms "\\)"
// clang-format on

/* The standard's, then those of OpenAPI and pydantic. */
static const struct {
    const char *name, *pattern, *loose;
} formats[] = {
    {"date", "^" DATE "$"},
    {"time", "^" MINUTE SECOND ZONE "$", "^" SHORT_TIME "$"},
    {"date-time", "^" DATE "T" MINUTE SECOND ZONE "$", "^" DATE "T" SHORT_TIME "$"},
    {"duration", "^P(\\d+W|" CLOCK "|(\\d+Y(\\d+M(\\d+D)?)?|\\d+M(\\d+D)?|\\d+D)(" CLOCK ")?)$"},
    {"uuid", UUID(HEX, HEX)},
    {"ipv4", "^" IPV4 "$"},
    {"ipv6", "^" IPV6 "$"},
    {"hostname", "^(?=.{1,253}$)" LABEL "(\\." LABEL ")*$"},
    {"idn-hostname", "^(?=.{1,253}$)" PLAIN_LABEL "(\\." PLAIN_LABEL ")*$"},
    {"email", EMAIL("")},
    {"idn-email", EMAIL(WIDE)},
    {"uri", "^" URI("") "$"},
    {"iri", "^" URI(WIDE) "$"},
    {"uri-reference", "^" REFERENCE("") "$"},
    {"iri-reference", "^" REFERENCE(WIDE) "$"},
    {"uri-template",
     "^([\\w.~!$&()*+,;=:@/?#-]|%" HEX HEX "|\\{[+#./;?&]?" VARIABLE "(," VARIABLE ")*\\})*$"},
    {"json-pointer", "^" POINTER "$"},
    {"relative-json-pointer", "^[1-9]?\\d(#|" POINTER ")$"},
    {"regex", "^" TERMS(GROUP(TERMS(GROUP(TERMS(""))))) "$"},
    {"url", "^" URI("") "$"},
    {"byte", BASE64},
    {"base64", BASE64},
    {"ipvanyaddress", "^(" IPV4 "|" IPV6 ")$"},
    {"uuid1", UUID("1", VARIANT)},
    {"uuid3", UUID("3", VARIANT)},
    {"uuid4", UUID("4", VARIANT)},
    {"uuid5", UUID("5", VARIANT)},
    {"uuid6", UUID("6", VARIANT)},
    {"uuid7", UUID("7", VARIANT)},
    {"uuid8", UUID("8", VARIANT)},
};

cria_text cria_schema_format(const json_t *name, bool loose)
{
    for (size_t i = 0; i < CRIA_COUNT(formats); i++)
        if (cria_text_is(cria_json_text(name), formats[i].name))
            return cria_text_of(loose && formats[i].loose ? formats[i].loose : formats[i].pattern);
    return (cria_text){0};
}
