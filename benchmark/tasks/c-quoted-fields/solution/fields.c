#include "fields.h"
#include <string.h>

int split_fields(char *line, char **fields, int most) {
    size_t length = strlen(line);
    if (length && line[length - 1] == '\n') {
        line[--length] = 0;
        if (length && line[length - 1] == '\r') line[--length] = 0;
    }
    for (int count = 0;;) {
        if (count == most) return FIELDS_TOO_MANY;
        fields[count++] = line;
        if (*line == '"') {
            char *out = line++;
            for (;; *out++ = *line++) {
                if (!*line) return FIELDS_MALFORMED;
                if (*line == '"' && *++line != '"') break;
            }
            *out = 0;
            if (*line && *line != ',') return FIELDS_MALFORMED;
        }
        line += strcspn(line, ",");
        if (!*line) return count;
        *line++ = 0;
    }
}
