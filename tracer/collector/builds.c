#include "builds.h"

#include <elf.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "stream.h"

#define LONGEST_ID_BYTES 64

static bool read_id(FILE *notes, char *hex)
{
    unsigned char body[sizeof(ELF_NOTE_GNU) + LONGEST_ID_BYTES];
    Elf64_Nhdr note;

    while (fread(&note, sizeof(note), 1, notes)) {
        size_t size = roundup(note.n_namesz, 4) + roundup(note.n_descsz, 4);

        if (note.n_type != NT_GNU_BUILD_ID || note.n_namesz != sizeof(ELF_NOTE_GNU) ||
            size > sizeof(body)) {
            fseek(notes, size, SEEK_CUR);
        } else if (fread(body, size, 1, notes) && !memcmp(body, ELF_NOTE_GNU, note.n_namesz)) {
            for (unsigned i = 0; i < note.n_descsz; i++)
                sprintf(hex + 2 * i, "%02x", body[note.n_namesz + i]);
            return true;
        }
    }
    return false;
}

void builds_announce(struct table *announced, const char *module)
{
    char path[PATH_MAX] = "/sys/kernel/notes", hex[2 * LONGEST_ID_BYTES + 1] = "";
    FILE *notes;

    if (table_get(announced, hash_text(module)))
        return;
    table_set(announced, hash_text(module), true);
    if (*module)
        snprintf(path, sizeof(path), "/sys/module/%s/notes/.note.gnu.build-id", module);
    notes = fopen(path, "re");
    if (!notes)
        return;
    if (read_id(notes, hex)) {
        stream_begin("build");
        stream_text(module);
        stream_text(hex);
        stream_end();
    }
    fclose(notes);
}
