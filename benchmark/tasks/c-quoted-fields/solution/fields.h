#ifndef FIELDS_H
#define FIELDS_H

#define FIELDS_TOO_MANY (-1)
#define FIELDS_MALFORMED (-2)

/* Splits a line at its commas, in place, dropping a final LF or CRLF. Returns the number of fields. */
int split_fields(char *line, char **fields, int most);
#endif
