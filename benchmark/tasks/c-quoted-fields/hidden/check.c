#include "fields.h"
#include <assert.h>
#include <string.h>

static void check(const char *text, int count, const char *joined) {
    char line[64], seen[64] = "", *fields[4];
    assert(split_fields(strcpy(line, text), fields, 4) == count);
    for (int i = 0; i < count; i++) strcat(strcat(seen, fields[i]), "|");
    assert(!strcmp(seen, joined));
}

int main(void) {
    check("", 1, "|");
    check("a,,b,\r\n", 4, "a||b||");
    check("\"a,b\",c", 2, "a,b|c|");
    check("\"say \"\"hi\"\"\",\"\",\"\"\"\"\n", 3, "say \"hi\"||\"|");
    check("5\" nail, \"x\"", 2, "5\" nail| \"x\"|");
    check("\"a\",", 2, "a||");
    check("\"1,2,3,4,5\"", 1, "1,2,3,4,5|");
    check("1,2,3,\"4\",5", FIELDS_TOO_MANY, "");
    check("a,\"b", FIELDS_MALFORMED, "");
    check("\"a\"\"", FIELDS_MALFORMED, "");
    check("\"a\" ,b", -2, "");
}
