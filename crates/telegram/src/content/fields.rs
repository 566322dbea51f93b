//! Every field of a message in Bot API 10.3, so that a newer one is noticed.

use std::collections::HashSet;
use std::sync::LazyLock;

use serde_json::Value;

/// What the other modules here read.
const CONTENT: &str = "animation audio caption caption_entities checklist contact dice document \
    entities external_reply forward_origin game giveaway giveaway_winners invoice \
    link_preview_options live_photo location origin paid_media photo poll quote reply_markup \
    reply_to_checklist_task_id reply_to_message reply_to_poll_option_id reply_to_story \
    rich_message sticker story text venue video video_note voice";

/// Where and how it was sent. The server still adds the old form of a forward's origin.
const ENVELOPE: &str = "author_signature business_connection_id chat date direct_messages_topic \
    edit_date effect_id ephemeral_message_id forward_date forward_from forward_from_chat \
    forward_from_message_id forward_sender_name forward_signature from guest_bot_caller_chat \
    guest_bot_caller_user guest_query_id has_media_spoiler has_protected_content \
    is_automatic_forward is_from_offline is_paid_post is_topic_message media_group_id message_id \
    message_thread_id paid_star_count receiver_user sender_boost_count sender_business_bot \
    sender_chat sender_tag show_caption_above_media suggested_post_info via_bot";

/// What Telegram itself says in a chat. It ends with the old forms of two notices.
const NOTICES: &str = "boost_added channel_chat_created chat_background_set chat_owner_changed \
    chat_owner_left chat_shared checklist_tasks_added checklist_tasks_done community_chat_added \
    community_chat_joined community_chat_removed connected_website delete_chat_photo \
    direct_message_price_changed forum_topic_closed forum_topic_created forum_topic_edited \
    forum_topic_reopened general_forum_topic_hidden general_forum_topic_unhidden gift \
    gift_upgrade_sent giveaway_completed giveaway_created group_chat_created left_chat_member \
    managed_bot_created message_auto_delete_timer_changed migrate_from_chat_id migrate_to_chat_id \
    new_chat_members new_chat_photo new_chat_title paid_message_price_changed passport_data \
    pinned_message poll_option_added poll_option_deleted proximity_alert_triggered \
    refunded_payment successful_payment suggested_post_approval_failed suggested_post_approved \
    suggested_post_declined suggested_post_paid suggested_post_refunded supergroup_chat_created \
    unique_gift users_shared video_chat_ended video_chat_participants_invited \
    video_chat_scheduled video_chat_started web_app_data write_access_allowed \
    left_chat_participant new_chat_member new_chat_participant user_shared";

static KNOWN: LazyLock<HashSet<&str>> =
    LazyLock::new(|| [CONTENT, ENVELOPE, NOTICES].iter().flat_map(|it| it.split(' ')).collect());

/// The fields that are none of these.
pub(super) fn unknown(message: &Value) -> impl Iterator<Item = &str> {
    let keys = message.as_object().into_iter().flat_map(|fields| fields.keys());
    keys.map(String::as_str).filter(|key| !KNOWN.contains(key))
}

pub(super) fn is_notice(message: &Value) -> bool {
    NOTICES.split(' ').any(|name| message.get(name).is_some())
}
