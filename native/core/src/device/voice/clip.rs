//! Audio as the protocol carries it: signed 16-bit little-endian mono PCM.

use base64::Engine as _;
use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use bytes::Bytes;
use rubato::audioadapter_buffers::direct::InterleavedSlice;
use rubato::{
    Async, FixedAsync, Resampler, SincInterpolationParameters, SincInterpolationType,
    WindowFunction,
};
use serde_json::{Value, json};

use crate::device::definition::SAMPLE_RATES;
use crate::fault::{Code, Fault};

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

pub struct Clip {
    pub sample_rate: u32,
    pcm: Bytes,
}

impl Clip {
    /// From the `params` of a `voiceTalk`.
    pub fn read(params: &Value) -> Result<Self, Fault> {
        let invalid = |problem| Code::InvalidRequest.because(problem);
        if !params["audioEncoding"].as_str().is_some_and(|name| name.eq_ignore_ascii_case("pcm")) {
            return Err(invalid("audioEncoding: must be pcm (signed 16-bit little-endian mono)"));
        }
        let sample_rate = params["sampleRate"].as_f64().map(|rate| rate as u32);
        let sample_rate = sample_rate
            .filter(|rate| SAMPLE_RATES.contains(rate))
            .ok_or_else(|| invalid("sampleRate: must be a number from 8000 to 48000"))?;
        let unwrapped = |text: &str| text.split_ascii_whitespace().collect::<String>();
        let pcm =
            params["audioBase64"].as_str().and_then(|text| BASE64.decode(unwrapped(text)).ok());
        let pcm = pcm.ok_or_else(|| invalid("audioBase64: must be standard base64"))?;
        if pcm.len() % 2 == 1 {
            return Err(invalid("audioBase64: 16-bit samples make an even number of bytes"));
        }
        Ok(Self { sample_rate, pcm: pcm.into() })
    }

    pub fn to_params(&self, task_id: &Value) -> Value {
        json!({
            "taskId": task_id,
            "audioEncoding": "pcm",
            "sampleRate": self.sample_rate,
            "audioBase64": BASE64.encode(&self.pcm),
            "duration": self.duration_ms(),
        })
    }

    pub fn duration_ms(&self) -> u64 {
        self.pcm.len() as u64 / 2 * 1000 / u64::from(self.sample_rate)
    }

    pub fn parts(&self, longest_ms: u32) -> impl Iterator<Item = Self> {
        let part_bytes = 2 * (self.sample_rate * longest_ms / 1000) as usize;
        self.pcm.chunks(part_bytes).map(|part| Self { pcm: self.pcm.slice_ref(part), ..*self })
    }

    pub fn to_wav(&self) -> Vec<u8> {
        let (length, rate) = (self.pcm.len() as u32, self.sample_rate);
        let (uncompressed, channels, frame_bytes, bits) = (1u16, 1u16, 2u16, 16u16);
        let fields: [&[u8]; 13] = [
            b"RIFF",
            &(36 + length).to_le_bytes(),
            b"WAVEfmt ",
            &16u32.to_le_bytes(),
            &uncompressed.to_le_bytes(),
            &channels.to_le_bytes(),
            &rate.to_le_bytes(),
            &(2 * rate).to_le_bytes(),
            &frame_bytes.to_le_bytes(),
            &bits.to_le_bytes(),
            b"data",
            &length.to_le_bytes(),
            &self.pcm,
        ];
        fields.concat()
    }

    /// PCM at `sample_rate`, or the WAV that some servers send in its place.
    pub fn from_provider(audio: &Bytes, sample_rate: u32) -> Result<Self, Fault> {
        let is_compressed = [&b"ID3"[..], b"OggS", b"fLaC"].iter().any(|it| audio.starts_with(it));
        let read = match audio.starts_with(b"RIFF") {
            true => read_wav(audio),
            false => Some((sample_rate, &audio[..])).filter(|_| !is_compressed),
        };
        let problem = "the speech provider must send 16-bit mono PCM or WAV, at 8 to 48 kHz";
        let (sample_rate, pcm) = read.ok_or_else(|| Code::ProviderRejected.because(problem))?;
        Ok(Self { sample_rate, pcm: audio.slice_ref(&pcm[..pcm.len() / 2 * 2]) })
    }

    pub fn resample(self, sample_rate: u32) -> Result<Self, Fault> {
        if sample_rate == self.sample_rate || self.pcm.is_empty() {
            return Ok(Self { sample_rate, ..self });
        }
        let samples = self.pcm.as_chunks().0.iter().map(|it| f32::from(i16::from_le_bytes(*it)));
        let ratio = f64::from(sample_rate) / f64::from(self.sample_rate);
        let resampled = resample(&samples.collect::<Vec<_>>(), ratio)
            .map_err(|error| Code::InternalError.because(format!("resampling failed: {error}")))?;
        let pcm = resampled.into_iter().flat_map(|it| (it.round() as i16).to_le_bytes()).collect();
        Ok(Self { sample_rate, pcm })
    }
}

fn resample(samples: &[f32], ratio: f64) -> Result<Vec<f32>, Box<dyn std::error::Error>> {
    let low_pass = SincInterpolationParameters {
        sinc_len: 64,
        f_cutoff: None,
        interpolation: SincInterpolationType::Linear,
        oversampling_factor: 128,
        window: WindowFunction::Blackman2,
    };
    let mut resampler = Async::new_sinc(ratio, 1.0, &low_pass, 1024, 1, FixedAsync::Input)?;
    let input = InterleavedSlice::new(samples, 1, samples.len())?;
    Ok(resampler.process_all(&input, samples.len(), None)?.take_data())
}

/// A streamed file has no true length for its samples, so they may run to the end.
fn read_wav(wav: &[u8]) -> Option<(u32, &[u8])> {
    let (mut rest, mut sample_rate) = (wav.get(12..)?, None);
    loop {
        let (name, after_name) = rest.split_first_chunk::<4>()?;
        let (length, body) = after_name.split_first_chunk()?;
        let length = u32::from_le_bytes(*length) as usize;
        match (name, body) {
            (b"data", _) => {
                let samples = body.get(..length).filter(|samples| !samples.is_empty());
                return Some((sample_rate?, samples.unwrap_or(body)));
            }
            // One channel of 16 bits.
            (b"fmt ", &[_, _, 1, 0, a, b, c, d, _, _, _, _, _, _, 16, 0, ..]) => {
                sample_rate =
                    Some(u32::from_le_bytes([a, b, c, d])).filter(|it| SAMPLE_RATES.contains(it));
            }
            _ => {}
        }
        rest = body.get(length.next_multiple_of(2)..)?;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::data::seeded())]

        #[test]
        fn a_wav_is_read_back_whatever_length_it_claims(
            samples in prop::collection::vec(any::<[u8; 2]>(), 0..40),
            sample_rate in SAMPLE_RATES,
            claimed in prop::option::of(prop::sample::select(&[0, u32::MAX][..])),
        ) {
            let clip = Clip { sample_rate, pcm: samples.concat().into() };
            let mut wav = clip.to_wav();
            claimed.inspect(|length| wav[40..44].copy_from_slice(&length.to_le_bytes()));
            let read = Clip::from_provider(&wav.into(), 24_000).unwrap();
            prop_assert_eq!((read.sample_rate, read.pcm), (sample_rate, clip.pcm));
        }

        #[test]
        fn resampling_keeps_the_duration(length in 0..1500usize, rate in SAMPLE_RATES) {
            let clip = Clip { sample_rate: 24_000, pcm: vec![1; 2 * length].into() };
            let duration_ms = clip.duration_ms();
            prop_assert!(clip.resample(rate).unwrap().duration_ms().abs_diff(duration_ms) <= 1);
        }
    }
}
