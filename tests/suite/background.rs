//! Tasks that repeat in the background.

use std::time::Duration;

use cartd::background::Background;

#[tokio::test]
async fn a_panic_is_counted_and_the_task_goes_on_until_it_is_stopped() {
    async fn round(started: tokio::sync::mpsc::Sender<()>) -> Result<(), String> {
        started.send(()).await.unwrap();
        panic!("on purpose")
    }
    let (background, (sender, mut started)) =
        (Background::default(), tokio::sync::mpsc::channel(1));
    background.repeat("test", Duration::ZERO, move || round(sender.clone()));
    for _ in 0..3 {
        started.recv().await.unwrap();
    }
    background.stop().await;
    assert!(background.failures.get_or_create(&[("task", "test")]).get() >= 2);
    while started.try_recv().is_ok() {}
    assert!(started.is_closed());
}
