/* An rcsim export: the host's commands. docs/firmware.md in rcsim describes the protocol. */
#include "rcsim_firmware.h"

#include "rcsim_binding.h"
#include "rcsim_frames.h"
#include "rcsim_readout.h"

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "The firmware is for little-endian processors."
#endif

enum { VERSION = 1 };
enum { HELLO = 1, RESET, RUN, GET_STATE, SET_STATE, GET_SIGNAL, LOAD_READOUT, USE_READOUT, FAULT = 0x7f, REPLY = 0x80 };
enum { NO_FAULT, OTHER_VERSION, UNKNOWN_COMMAND, NOT_GREETED, BAD_REQUEST, OTHER_STEP };

/* The version, the command and the sequence number. */
#define HEAD 4u
#define WORD 4u
#define HASH 8u
#define INPUT_BYTES ((uint32_t)sizeof(RCSIM_MODEL(value)) * RCSIM_INPUTS)
#define OUTPUT_BYTES ((uint32_t)sizeof(RCSIM_MODEL(value)) * RCSIM_OUTPUTS)
#define LARGER(a, b) ((a) > (b) ? (a) : (b))
#define PAYLOAD LARGER(256u, WORD + LARGER(INPUT_BYTES, OUTPUT_BYTES))
#define READOUT_BYTES (uint32_t)((const uint8_t *)(readout.weights + WEIGHTS) - (const uint8_t *)&readout)

#if RCSIM_STATE_SIZE
#define STATE_VALUES state.values
#else
#define STATE_VALUES state.signals
#endif
#define STATE_BYTES ((uint32_t)sizeof(RCSIM_MODEL(signal)) * RCSIM_STATE_SIZE)

#ifndef RCSIM_CYCLES
#define rcsim_cycles() 0u
#endif

static RCSIM_MODEL(state) state;
static uint32_t next_step;
static rcsim_readout readout;
static uint8_t loaded_hash[HASH];
static int is_greeted, uses_loaded;

static uint8_t request[HEAD + PAYLOAD + CRC_BYTES], reply[HEAD + PAYLOAD + CRC_BYTES];
static uint32_t reply_length;

static void answer(const void *bytes, uint32_t count)
{
    copy_bytes(reply + reply_length, bytes, count);
    reply_length += count;
}

static int hello(void)
{
    static const uint8_t layers_hash[HASH] = RCSIM_LAYERS_HASH, own_hash[HASH] = RCSIM_READOUT_HASH;
    const uint32_t sizes[] = {PAYLOAD, sizeof(RCSIM_MODEL(value)), sizeof(RCSIM_MODEL(signal)), sizeof(rcsim_weight)};
    is_greeted = 1;
    answer(layers_hash, HASH);
    answer(uses_loaded ? loaded_hash : own_hash, HASH);
    answer(sizes, sizeof sizes);
    return NO_FAULT;
}

static int run(uint32_t first, const uint8_t *inputs, uint32_t count)
{
    static RCSIM_MODEL(value) input[RCSIM_INPUTS], output[RCSIM_OUTPUTS];
    uint32_t cycles = 0;
    if (count % INPUT_BYTES || count / INPUT_BYTES > (PAYLOAD - WORD) / OUTPUT_BYTES) return BAD_REQUEST;
    if (first != next_step) return OTHER_STEP;
    for (uint32_t done = 0; done < count; done += INPUT_BYTES, ++next_step) {
        copy_bytes(input, inputs + done, INPUT_BYTES);
        cycles -= rcsim_cycles();
        if (uses_loaded) step_with(&readout, &state, input, output);
        else RCSIM_MODEL(step)(&state, input, output);
        cycles += rcsim_cycles();
        answer(output, OUTPUT_BYTES);
    }
    answer(&cycles, WORD);
    return NO_FAULT;
}

/* As much as fits, from `offset` on. */
static int get(const void *region, uint32_t size, uint32_t offset)
{
    if (offset > size) return BAD_REQUEST;
    answer((const uint8_t *)region + offset, size - offset < PAYLOAD ? size - offset : PAYLOAD);
    return NO_FAULT;
}

static int set(void *region, uint32_t size, uint32_t offset, const uint8_t *bytes, uint32_t count)
{
    if (offset > size || count > size - offset) return BAD_REQUEST;
    copy_bytes((uint8_t *)region + offset, bytes, count);
    return NO_FAULT;
}

static int set_state(uint32_t offset, const uint8_t *bytes, uint32_t count)
{
#if RCSIM_FIXED
    RCSIM_MODEL(signal) code;
    const uint32_t size = sizeof code;
    if (offset % size || count % size) return BAD_REQUEST;
    for (uint32_t done = 0; done < count; done += size) {
        copy_bytes(&code, bytes + done, size);
        if (!fits_state((offset + done) / size, code)) return BAD_REQUEST;
    }
#endif
    return set(STATE_VALUES, STATE_BYTES, offset, bytes, count);
}

static int get_signal(uint32_t signal, uint32_t offset)
{
    uint32_t width;
    const RCSIM_MODEL(signal) *const values = RCSIM_MODEL(latest)(&state, signal, &width);
    return values ? get(values, width * (uint32_t)sizeof *values, offset) : BAD_REQUEST;
}

/* Every payload but that of HELLO starts with one word. */
static int obey(uint32_t length)
{
    const uint8_t *const rest = request + HEAD + WORD;
    const uint32_t word = word_at(request + HEAD), count = length - HEAD - WORD;
    if (request[0] != VERSION) return OTHER_VERSION;
    if (request[1] == HELLO) return hello();
    if (!is_greeted) return NOT_GREETED;
    if (length < HEAD + WORD) return BAD_REQUEST;
    switch (request[1]) {
    case RESET:
        RCSIM_MODEL(reset)(&state);
        next_step = word;
        return NO_FAULT;
    case RUN: return run(word, rest, count);
    case GET_STATE: return get(STATE_VALUES, STATE_BYTES, word);
    case SET_STATE: return set_state(word, rest, count);
    case GET_SIGNAL: return count == WORD ? get_signal(word_at(rest), word) : BAD_REQUEST;
    case LOAD_READOUT:
        uses_loaded = 0; /* Half a readout never runs. */
        return set(&readout, READOUT_BYTES, word, rest, count);
    case USE_READOUT:
        if (word != READOUT_BYTES || count != HASH || !readout_is_sound(&readout)) return BAD_REQUEST;
        copy_bytes(loaded_hash, rest, HASH);
        uses_loaded = 1;
        return NO_FAULT;
    default: return UNKNOWN_COMMAND;
    }
}

void rcsim_serve(void)
{
    RCSIM_MODEL(reset)(&state);
    for (;;) {
        const uint32_t length = receive_frame(request, sizeof request);
        if (length < HEAD || request[1] & REPLY) continue;
        /* A repeated request gets the last reply again, so a retry never steps the reservoir twice. */
        if (!reply_length || request[1] == HELLO || request[2] != reply[2] || request[3] != reply[3]) {
            copy_bytes(reply, request, reply_length = HEAD);
            const uint8_t fault = (uint8_t)obey(length);
            reply[0] = VERSION;
            reply[1] = (uint8_t)(REPLY | (fault ? FAULT : request[1]));
            if (fault) answer(&fault, 1);
        }
        send_frame(reply, reply_length);
    }
}
