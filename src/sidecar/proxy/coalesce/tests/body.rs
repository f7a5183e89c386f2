use std::future::poll_fn;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http_body::Frame;
use http_body_util::StreamBody;

use super::{super::CoalescedBody, *};

type Item = Result<Frame<Bytes>, &'static str>;

/// Three changes of one object, and then `rest`. Gives what came out, and when.
async fn relayed(
    rest: impl stream::Stream<Item = Item>,
) -> Vec<(Result<Bytes, &'static str>, u64)> {
    let events = (1..=3).map(|version| Ok(Frame::data(change(version))));
    let inner = StreamBody::new(Box::pin(stream::iter(events).chain(rest)));
    let mut body = CoalescedBody::new(inner, coalescer(Encoding::Json, LIMITS), Box::new(drop));
    let (start, mut seen) = (tokio::time::Instant::now(), Vec::new());
    while let Some(item) = poll_fn(|cx| body.poll_frame(cx)).await {
        let data = item.map(|frame| frame.into_data().unwrap());
        seen.push((data, start.elapsed().as_millis() as u64));
    }
    seen
}

fn change(version: u64) -> Bytes {
    frame(Encoding::Json, "MODIFIED", "a", version).into()
}

#[tokio::test(start_paused = true)]
async fn the_timer_lets_out_the_last_state_of_a_silent_stream() {
    let silence = stream::once(tokio::time::sleep(Duration::from_secs(60)));
    let seen = relayed(silence.filter_map(async |()| None)).await;
    assert_eq!(seen, [(Ok(change(1)), 0), (Ok(change(3)), WINDOW)]);
}

#[tokio::test(start_paused = true)]
async fn the_end_of_the_stream_flushes() {
    assert_eq!(
        relayed(stream::empty()).await,
        [(Ok(change(1)), 0), (Ok(change(3)), 0)]
    );
}

#[tokio::test(start_paused = true)]
async fn an_error_follows_the_delayed_event_and_the_unfinished_one() {
    let rest = stream::iter([Ok(Frame::data("{\"ty".into())), Err("cut")]);
    let last = [&change(3)[..], b"{\"ty"].concat().into();
    assert_eq!(relayed(rest).await[1..], [(Ok(last), 0), (Err("cut"), 0)]);
}
