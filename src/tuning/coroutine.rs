//! Runs an `async` function as a coroutine, so that a sequential algorithm has an ask/tell
//! interface without a thread.

use std::cell::RefCell;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

struct Slots<Request, Response> {
    request: Option<Request>,
    response: Option<Response>,
}

/// The coroutine's end of its connection to the caller.
pub(super) struct Channel<Request, Response>(Rc<RefCell<Slots<Request, Response>>>);

impl<Request, Response> Channel<Request, Response> {
    /// Suspends the coroutine until the caller has responded to `request`.
    pub async fn send_request(&self, request: Request) -> Response {
        self.0.borrow_mut().request = Some(request);
        let take_response = |_: &mut Context| match self.0.borrow_mut().response.take() {
            Some(response) => Poll::Ready(response),
            None => Poll::Pending,
        };
        std::future::poll_fn(take_response).await
    }
}

/// Where a coroutine stopped.
pub(super) enum CoroutineState<Request, Output> {
    Suspended(Request),
    Finished(Output),
}

pub(super) struct Coroutine<Request, Response, Output> {
    future: Pin<Box<dyn Future<Output = Output>>>,
    channel: Channel<Request, Response>,
}

impl<Request, Response, Output> Coroutine<Request, Response, Output> {
    /// Wraps `body`, which may await nothing but [`Channel::send_request`].
    pub fn new<F: Future<Output = Output> + 'static>(
        body: impl FnOnce(Channel<Request, Response>) -> F,
    ) -> Self {
        let slots = Rc::new(RefCell::new(Slots {
            request: None,
            response: None,
        }));
        Coroutine {
            future: Box::pin(body(Channel(slots.clone()))),
            channel: Channel(slots),
        }
    }

    /// Runs to the next request or to the end. `response` is `None` only on the first call.
    pub fn resume(&mut self, response: Option<Response>) -> CoroutineState<Request, Output> {
        self.channel.0.borrow_mut().response = response;
        match self
            .future
            .as_mut()
            .poll(&mut Context::from_waker(Waker::noop()))
        {
            Poll::Ready(output) => CoroutineState::Finished(output),
            Poll::Pending => {
                let request = self.channel.0.borrow_mut().request.take();
                CoroutineState::Suspended(request.expect("it suspends only in a request"))
            }
        }
    }
}
