//! Two gateways on copies of one folder, and one whose folder has moved.

use std::{fs, mem::swap};

use tokio::process::Command;

use crate::support::{Service, Shop, World};

const SERVE: [&str; 4] = ["gateway", "serve", "--listen", "127.0.0.1:0"];

async fn assert_makes_way(gateway: &mut Service) {
    assert!(!gateway.wait().await.success());
    assert!(gateway.log().contains("ServedElsewhere"), "{}", gateway.log());
}

#[tokio::test]
async fn of_two_gateways_on_copies_of_a_folder_the_earlier_stops() {
    copy_and_move(World::new().await).await;
}

#[tokio::test]
async fn of_two_gateways_on_copies_of_a_folder_the_earlier_stops_under_lagging_finality() {
    copy_and_move(World::lagging().await).await;
}

async fn copy_and_move(world: World) {
    let mut shop = Shop::with(world, "0.1", &[]).await;
    let (tab, mut other) = (shop.open("5").await, shop.world.buyer());
    shop.buy(&tab, 0, 1).await;
    assert!(shop.gateway.stop().await.success());
    let folder = shop.world.cli.folder().join("gateway");
    let copied = Command::new("cp").arg("-Rp").arg(&folder).arg(other.folder()).status().await;
    assert!(copied.unwrap().success());
    shop.start_again().await;

    // Each is started again whenever it stops, as by a supervisor.
    let mut copy = other.spawn(&SERVE);
    assert_makes_way(&mut shop.gateway).await;
    shop.start_again().await;
    assert_makes_way(&mut copy).await;
    copy = other.spawn(&SERVE);
    shop.url = copy.next_line().await["gateway"].as_str().unwrap().into();
    assert_makes_way(&mut shop.gateway).await;
    shop.world.cli.fails(&SERVE, "StoppedTwice").await;

    // So the folder has moved, with all that it was owed.
    fs::remove_dir_all(folder).unwrap();
    swap(&mut shop.world.cli, &mut other);
    shop.buy(&tab, 1, 1).await;
    shop.ask_to_close(&tab).await;
    assert_eq!(shop.until_closed(&tab).await.claimed, shop.cost(2));
    assert_eq!(shop.sent_by(&shop.operator()).await, 4, "three notices and a claim");
    assert!(copy.stop().await.success());
}
