#include "ring.h"
#include <assert.h>
#include <stdlib.h>

int main(void) {
    for (size_t capacity = 1; capacity <= 17; capacity++) {
        unsigned char storage[32] = {0}, piece[24];
        size_t written = 0, taken = 0;
        struct ring ring;
        ring_init(&ring, storage, capacity);
        for (int round = 0; round < 2000; round++) {
            size_t count = rand() % sizeof piece, room = capacity - (written - taken);
            for (size_t i = 0; i < count; i++) piece[i] = (written + i) % 251 + 1;
            size_t moved = ring_write(&ring, piece, count);
            assert(moved == (count < room ? count : room));
            written += moved;
            assert(ring_used(&ring) == written - taken && storage[capacity] == 0);

            count = rand() % (capacity + 2);
            moved = ring_read(&ring, piece, count);
            assert(moved == (count < written - taken ? count : written - taken));
            for (size_t i = 0; i < moved; i++) assert(piece[i] == taken++ % 251 + 1);
        }
    }
}
