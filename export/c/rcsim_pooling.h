/* An rcsim export: pooling before the readout, for floats and for fixed point alike.
 *
 * A state starts with the steps since the reset, counted up to one past the washout. The pooled values follow.
 */
#ifndef RCSIM_POOLING_H
#define RCSIM_POOLING_H

RC_INLINE void rc_pool_max(rc_signal *state, const rc_signal *values, uint32_t count, rc_signal washout)
{
    rc_signal *const largest = state + 1;
    const int is_begun = state[0] > washout;
    for (uint32_t i = 0; i < count; ++i) {
        if (!is_begun || values[i] > largest[i]) largest[i] = values[i];
    }
    if (!is_begun) ++state[0];
}

#endif
