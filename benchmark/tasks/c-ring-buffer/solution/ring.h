#ifndef RING_H
#define RING_H
#include <stddef.h>

/* A first-in, first-out queue of bytes in the caller's storage, all of which it can use. */
struct ring {
    unsigned char *bytes;
    size_t capacity, head, tail, used;
};

/* The capacity may be anything from 1 up. */
void ring_init(struct ring *ring, unsigned char *storage, size_t capacity);
size_t ring_used(const struct ring *ring);
/* Each moves as many bytes as it can, up to count, and returns how many. */
size_t ring_write(struct ring *ring, const unsigned char *from, size_t count);
size_t ring_read(struct ring *ring, unsigned char *to, size_t count);
#endif
