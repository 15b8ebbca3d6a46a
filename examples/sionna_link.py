"""A multi-user downlink in Sionna, precoded from stale, forecast and perfect CSI.

python examples/sionna_link.py

A base station of 16 antennas sounds four moving users every millisecond. It then sends each one
an LDPC-coded block of 16-QAM over the next four milliseconds, by zero-forcing.
"""

import torch
from einops import rearrange
from sionna.phy import config
from sionna.phy.channel import AWGN, ApplyOFDMChannel, cir_to_ofdm_channel, subcarrier_frequencies
from sionna.phy.channel.tr38901 import CDL, AntennaArray
from sionna.phy.fec.ldpc import LDPC5GDecoder, LDPC5GEncoder
from sionna.phy.mapping import BinarySource, Demapper, Mapper
from sionna.phy.mimo import rzf_precoding_matrix
from sionna.phy.utils import compute_bler

import cpmamba

DROPS, USERS, SPEED_KMH = 25, 4, 60
CARRIER_HZ, SPACING_HZ, SUBCARRIERS = 3.5e9, 360e3, 48  # one subcarrier of each resource block
INTERVAL_S, HISTORY, HORIZON = 1e-3, 16, 4
SOUNDING_SNR_DB, LINK_SNRS_DB = 18, (0, 2, 4, 6, 10, 20)  # of one antenna, before beamforming
BITS_PER_SYMBOL, CODE_RATE = 4, 0.5

config.seed = 0


def draw_channels():
    """Return CSI of unit power as [drop and user, time, antenna, subcarrier]."""
    azimuth = torch.linspace(-0.8, 0.8, USERS).repeat(DROPS)  # users lie in different directions
    channel = CDL(
        "C",
        delay_spread=300e-9,
        carrier_frequency=CARRIER_HZ,
        ut_array=AntennaArray(1, 1, "single", "V", "omni", CARRIER_HZ),
        bs_array=AntennaArray(1, 8, "dual", "cross", "38.901", CARRIER_HZ),
        bs_orientation=torch.nn.functional.pad(azimuth[:, None], (0, 2)).to(config.device),
        min_speed=SPEED_KMH / 3.6,
        max_speed=SPEED_KMH / 3.6,
    )
    gains, delays = channel(DROPS * USERS, HISTORY + HORIZON, 1 / INTERVAL_S)
    frequencies = subcarrier_frequencies(SUBCARRIERS, SPACING_HZ)
    response = cir_to_ofdm_channel(frequencies, gains, delays, normalize=True)
    return rearrange(response, "sample 1 1 1 antenna time sub -> sample time antenna sub")


def as_matrices(csi):
    return rearrange(csi, "(drop user) time antenna sub -> drop time sub user antenna", user=USERS)


coded_bits = HORIZON * SUBCARRIERS * BITS_PER_SYMBOL
encoder = LDPC5GEncoder(int(coded_bits * CODE_RATE), coded_bits, BITS_PER_SYMBOL)
decoder = LDPC5GDecoder(encoder, num_iter=12)
mapper, demapper = Mapper("qam", BITS_PER_SYMBOL), Demapper("maxlog", "qam", BITS_PER_SYMBOL)


def block_error_rate(known, true, snr_db):
    """Precode with the `known` channel, and send through the `true` one."""
    noise = 10 ** (-snr_db / 10)
    precoder = rzf_precoding_matrix(as_matrices(known), alpha=USERS * noise) / USERS**0.5
    bits = BinarySource()([DROPS, USERS, encoder.k])
    symbols = mapper(encoder(bits)).view(DROPS, USERS, HORIZON, SUBCARRIERS)
    sent = torch.einsum("dtsau,duts->dats", precoder, symbols)[:, None]
    response = rearrange(as_matrices(true), "d t s user antenna -> d user 1 1 antenna t s")
    received = ApplyOFDMChannel()(sent, response, noise)[:, :, 0]

    # Each user knows its own precoded gain, as from pilots, and takes the others' beams for noise.
    gains = as_matrices(true) @ precoder
    own = gains.diagonal(dim1=-2, dim2=-1)
    leakage = gains.abs().square().sum(-1) - own.abs().square()
    own, leakage = (rearrange(part, "d t s user -> d user t s") for part in (own, leakage))
    equalised, variance = received / own, (noise + leakage) / own.abs().square()
    decoded = decoder(demapper(equalised.flatten(2), variance.flatten(2)))
    return compute_bler(bits, decoded).item()


csi = draw_channels()
history, future = AWGN()(csi[:, :HISTORY], 10 ** (-SOUNDING_SNR_DB / 10)), csi[:, HISTORY:]
knowledge = {
    "stale": history[:, -1:].expand_as(future),
    "forecast": cpmamba.load("spectral").predict(history, HORIZON),  # a tensor, on the same device
    "perfect": future,
}

print(f"Block error rate of {DROPS * USERS} blocks, at {SPEED_KMH} km/h")
print("SNR (dB)", *(f"{name:>9}" for name in knowledge))
for snr_db in LINK_SNRS_DB:
    rates = (block_error_rate(known, future, snr_db) for known in knowledge.values())
    print(f"{snr_db:8}", *(f"{rate:9.2f}" for rate in rates))
