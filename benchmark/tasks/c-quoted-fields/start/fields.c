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
        line += strcspn(line, ",");
        if (!*line) return count;
        *line++ = 0;
    }
}
